def parse_price(text):
    return int(float(text.lstrip("$").replace(",", "")) * 100)

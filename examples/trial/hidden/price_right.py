import re


def parse_price(text):
    found = re.fullmatch(r"\$(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d\d))?", text)
    if not found:
        raise ValueError(text)
    return int(found[1].replace(",", "")) * 100 + int(found[2] or 0)

"""A small Go project, and a module proxy in a folder."""

import base64
import hashlib
import shutil
import zipfile

import pytest

needs_go = pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
RATES = {"go.mod": "module example.com/rates\n", "rates.go": "package rates\n\nconst Bulk = 10\n"}


def publish(proxy, module, version, files):
    """Returns the release's lines for `go.sum`."""
    folder = proxy / module / "@v"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{version}.info").write_text(f'{{"Version": "{version}"}}')
    (folder / f"{version}.mod").write_text(files["go.mod"])
    named = {f"{module}@{version}/{name}": text for name, text in files.items()}
    with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive:
        for name, text in named.items():
            archive.writestr(name, text)
    manifest = _hash({"go.mod": files["go.mod"]})
    return f"{module} {version} {_hash(named)}\n{module} {version}/go.mod {manifest}\n"


def _hash(files):
    lines = "".join(f"{hashlib.sha256(files[name].encode()).hexdigest()}  {name}\n" for name in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()


GO_SHOP = {
    "go.work": "go 1.20\n\nuse ./shop\n",
    "shop/go.mod": "module example.com/shop\n\ngo 1.20\n\nrequire example.com/rates v1.0.0\n",
    "shop/prices.go": """
        package shop

        import "example.com/rates"

        func Discount(quantity int) int {
            if quantity >= 10 {
                return rates.Bulk
            }
            return 0
        }
        """,
    "shop/testdata/dozen.golden": "10",
    "shop/testdata/fuzz/FuzzDiscount/large": "go test fuzz v1\nint(1000)\n",
    "shop/prices_test.go": """
        package shop

        import (
            "fmt"
            "os"
            "testing"
        )

        func TestDozen(t *testing.T) {
            t.Run("golden", func(t *testing.T) {
                t.Parallel()
                want, _ := os.ReadFile("testdata/dozen.golden")
                if got := fmt.Sprint(Discount(12)); got != string(want) {
                    t.Errorf("got %s, want %s", got, want)
                }
            })
        }

        func FuzzDiscount(f *testing.F) {
            f.Add(1)
            f.Fuzz(func(t *testing.T, quantity int) {
                if Discount(quantity) > 100 {
                    t.Fail()
                }
            })
        }

        func ExampleDiscount() {
            fmt.Println(Discount(1))
            // Output: 0
        }
        """,
}

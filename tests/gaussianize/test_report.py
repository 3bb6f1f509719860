"""The report, as a browser shows it."""

from pathlib import Path

SCRIPTED = "<script>document.title = 'ran'</script><b>"


def test_the_report_is_whole_offline_and_keeps_names_as_text(gaussianize, sales, page):
    sales.rename(columns={"price": SCRIPTED}).assign(flat=3).to_csv("sales.csv", index=False)
    assert gaussianize("report", "sales.csv", "-o", "report.html").status == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    address = Path("report.html").resolve().as_uri()
    page.goto(address)

    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.title() == "Normality of sales.csv"
    assert page.locator("h2").all_inner_texts() == [
        "row",
        "code",
        "rooms",
        SCRIPTED,
        "change",
        "flat",
    ]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [900] * 5
    assert "constant" in page.locator("#column-6 .warning").inner_text()

    page.locator("#summary").get_by_text(SCRIPTED).click()
    section = page.locator("section:target")
    assert section.locator("code").inner_text().startswith("z = (log(x) - ")
    assert section.locator("tr.chosen td").first.inner_text() == "log (chosen)"
    assert section.locator("tbody tr").count() == 11

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375

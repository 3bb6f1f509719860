"""One self-contained page of thumbnails, grouped by label, with the doubtful items first."""

from base64 import b64encode
from io import BytesIO

import pandas as pd
from PIL import Image, ImageOps

from fewshot.data.images import Images
from fewshot.data.images.decoding import decoded_batches
from gaussianize.plumbing.pages import render_page

# A browser copes with this many pictures. They are shared among the labels.
_MOST_SHOWN = 3000
_SIDE = 160


def contact_sheet(table: pd.DataFrame, images: Images | None, coverage: float) -> str:
    ordered = table.sort_values("probability", kind="stable")
    place = ordered.groupby("label", dropna=False).cumcount()
    ordered["shown"] = place.rank(method="first") <= _MOST_SHOWN
    groups = [
        {
            "label": None if pd.isna(label) else label,
            "count": len(own),
            "doubtful": int((own["candidates"].map(len) > 1).sum()),
            "shown": own[own["shown"]].to_dict("records"),
        }
        for label, own in ordered.groupby("label", dropna=False)
    ]
    pictures = _thumbnails(images, set(ordered["item"][ordered["shown"]])) if images else {}
    return render_page(
        "fewshot",
        "contact_sheet.html",
        groups=groups,
        pictures=pictures,
        count=len(table),
        coverage=coverage,
    )


def _thumbnails(images: Images, names: set[str]) -> dict[str, str]:
    def encoded(image: Image.Image) -> str:
        buffer = BytesIO()
        ImageOps.contain(image, (_SIDE, _SIDE)).save(buffer, "jpeg")
        return b64encode(buffer.getvalue()).decode()

    shown = Images(
        images.name, [""] * len(names), lambda: (i for i in images.items() if i.name in names)
    )
    batches = decoded_batches(shown, encoded, 16, "Making thumbnails")
    return {item.name: text for batch in batches for item, text in batch}

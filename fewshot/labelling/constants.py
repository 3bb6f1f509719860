"""The labelling engine's fitted constants. `make constants` fits them on validation classes."""

import json
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")
FITTED: dict[str, dict[str, float]] = json.loads(FILE.read_bytes())
SPACE, SPREADING, NOVELTY, CONFIDENCE = (
    FITTED[name] for name in ("space", "spreading", "novelty", "confidence")
)

"""Text to features, by a sentence model or by the text tower of a model like CLIP."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from fewshot.backbones.backbone import weights_digest
from fewshot.backbones.hub import cached_first, first_sentence
from fewshot.backbones.names import INT8, checkpoint_named
from fewshot.data.class_names import as_words
from fewshot.data.features import Matrix
from fewshot.data.provenance import Provenance
from fewshot.data.texts import MOST_CHARACTERS
from gaussianize._user_io.errors import InputError
from gaussianize._user_io.files import expanded

_MOST_TOKENS, _BATCH = 512, 32
_CPU = torch.device("cpu")
# What sentence-transformers keeps beside the network. No code is fetched.
_SETTINGS = ["*.json", "*.txt", "*.model", "*_Dense/model.safetensors"]
_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask[..., None] == 0, -torch.inf).amax(1),
    "mean": lambda tokens, mask: (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
    "lasttoken": lambda tokens, mask: tokens[torch.arange(len(mask)), mask.sum(1) - 1],
}
_UNRELATED = (
    "anchor ballet candle canyon chess comet glacier hammer harp ladder library meadow "
    "mirror parade pillow pottery puzzle saddle statue tunnel umbrella violin volcano wizard"
)
# It gives MiniLM about the scale of 20 that it was trained with.
_SENTENCE_SCALE = 14.0
_ACTIVATIONS = {"Tanh": nn.Tanh, "Identity": nn.Identity}


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Every vector has length 1, and does not depend on the texts beside it."""

    name: str
    network: nn.Module
    """Maps the tokenizer's output to [text, dim]."""
    tokenizer: Any
    settings: dict[str, Any]
    """The `pooling`, the `prompt` before every text, `lower_case` and the most `tokens` at once."""
    caption: str = ""
    """For a model that also sees photos, how it was taught to describe one: `a photo of a {}.`"""
    scale: float = 0
    """What such a model multiplies its cosines by."""

    @cached_property
    def provenance(self) -> Provenance:
        weights = weights_digest(self.network.state_dict().values())
        return Provenance(self.name, self.settings, "unknown", weights=weights)

    def embed_names(
        self, names: Sequence[str] | Mapping[str, str], device: torch.device = _CPU
    ) -> Matrix:
        """A row for each name as it was typed. A mapping gives each a description."""
        described = names.items() if isinstance(names, Mapping) else [(each, "") for each in names]
        return self.embed([(self.caption or "{}").format(as_words(*n)) for n in described], device)

    def name_vectors(
        self, names: Sequence[str] | Mapping[str, str], device: torch.device = _CPU
    ) -> Matrix:
        """Times an item's direction, each is the log odds of that name against unrelated words."""
        return self.against_unrelated(self.embed_names(names, device))

    def against_unrelated(self, embeddings: Matrix) -> Matrix:
        """A sentence model has no scale, so its unit is how far apart it puts unrelated words."""
        mean = self._unrelated_mean
        scale = self.scale or _SENTENCE_SCALE / max(1 - float(mean @ mean), 1e-3)
        return scale * (embeddings - mean)

    @cached_property
    def _unrelated_mean(self) -> Matrix:
        device = next(self.network.parameters()).device
        mean: Matrix = self.embed_names(_UNRELATED.split(), device).mean(0)
        return mean

    @torch.inference_mode()
    def embed(self, texts: Sequence[str], device: torch.device = _CPU) -> Matrix:
        """A text too long for the model is read in parts, whose mean stands for it."""
        settings = self.settings
        prompted = [settings["prompt"] + text.strip()[:MOST_CHARACTERS] for text in texts]
        parts = self.tokenizer(
            [text.lower() for text in prompted] if settings["lower_case"] else prompted,
            truncation=True,
            max_length=settings["tokens"],
            return_overflowing_tokens=self.tokenizer.is_fast,
        )
        owners = torch.tensor(parts.pop("overflow_to_sample_mapping", range(len(texts))))
        lengths = torch.tensor([len(tokens) for tokens in parts["input_ids"]])
        order, vectors = lengths.argsort(stable=True), []
        self.network.to(device)
        for rows in order.split(_BATCH):
            batch = self.tokenizer.pad(
                {key: [values[row] for row in rows] for key, values in parts.items()},
                # SigLIP reads the last place, and was taught with every text padded in full.
                padding="max_length" if self.caption else "longest",
                max_length=settings["tokens"] if self.caption else None,
                padding_side="right",
                return_tensors="pt",
            )
            vectors.append(normalize(self.network(batch.to(device)).float().cpu()))
        weighted = torch.cat(vectors) * lengths[order, None]
        sums = torch.zeros(len(texts), weighted.shape[1]).index_add_(0, owners[order], weighted)
        return normalize(sums).numpy()


class _Tower(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        vectors: Tensor = self.model.get_text_features(**batch).pooler_output
        return vectors


class _Sentences(nn.Module):
    def __init__(self, model: Any, poolings: Sequence[str], head: nn.Module) -> None:
        super().__init__()
        self.model, self.poolings, self.head = model, poolings, head

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        tokens, mask = self.model(**batch).last_hidden_state, batch["attention_mask"]
        pooled = [_POOLINGS[name](tokens, mask) for name in self.poolings]
        vectors: Tensor = self.head(torch.cat(pooled, 1))
        return vectors


def load_text_encoder(name: str) -> TextEncoder:
    """`name` is a hub name or a saved model's folder. A model for photos alone is refused."""
    name = name.removesuffix(INT8)
    folder = expanded(name)
    if checkpoint_named(name) or name.startswith("timm/") or not (folder.is_dir() or "/" in name):
        raise _reads_no_text(name)
    try:
        if folder.is_dir():
            return _load(folder.resolve().name, str(folder), folder)
        return cached_first(name, lambda at: _load(name, at or name, _with_settings(name, at)))
    except InputError:
        raise
    # The hub's clients raise many unrelated types, for a wrong name and for no network alike.
    except Exception as error:
        raise InputError(
            f"Cannot load the text model {name!r}: {first_sentence(error)}.",
            "Check the name and the network connection.",
        ) from None


def _reads_no_text(name: str) -> InputError:
    return InputError(
        f"The backbone {name} reads no text.",
        "For photos and class names, choose one like google/siglip2-base-patch16-224. For text, "
        "choose one like sentence-transformers/all-MiniLM-L6-v2.",
    )


def _with_settings(name: str, cached: str | None) -> Path:
    """Another program may have cached the network alone, and so have left its pooling behind."""
    if cached:
        is_tower = "text_config" in _read(Path(cached, "config.json"))
        signs = ["tokenizer.json"] if is_tower else ["*_Pooling/*", "preprocessor_config.json"]
        if any(any(Path(cached).glob(sign)) for sign in signs):
            return Path(cached)
    # Imported only for a download, since they slow the start of every command.
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    others = ["onnx/*", "openvino/*"]
    return Path(snapshot_download(name, allow_patterns=_SETTINGS, ignore_patterns=others))


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _load(name: str, reference: str, folder: Path) -> TextEncoder:
    import transformers

    if "architecture" in _read(folder / "config.json"):  # As timm saves a model.
        raise _reads_no_text(name)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loaded = transformers.AutoModel.from_pretrained(
        reference, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
    )
    is_tower = hasattr(model, "get_text_features")
    if not is_tower and model.main_input_name != "input_ids":
        raise _reads_no_text(name)
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    if untrained := sorted(k for k in loaded["missing_keys"] if not re.search("pooler|decoder", k)):
        raise InputError(f"The model {name!r} lacks the weight {untrained[0]}.", "Choose another.")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Without its files, transformers makes up a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The model {name!r} lacks its tokenizer.", "Save that in its folder.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if is_tower:
        return _tower(name, model, tokenizer)
    return _sentence_model(name, model, tokenizer, folder)


def _tower(name: str, model: Any, tokenizer: Any) -> TextEncoder:
    is_siglip = model.config.model_type.startswith("siglip")
    if is_siglip:
        tokenizer.model_input_names = ["input_ids"]  # It was taught without a mask.
    tokens = min(tokenizer.model_max_length, model.config.text_config.max_position_embeddings)
    settings = {"pooling": "the text tower", "prompt": "", "lower_case": True, "tokens": tokens}
    caption = "this is a photo of {}." if is_siglip else "a photo of a {}."
    scale = model.logit_scale.exp().item() if hasattr(model, "logit_scale") else 100.0
    return TextEncoder(name, _Tower(model).eval(), tokenizer, settings, caption, scale)


def _sentence_model(name: str, model: Any, tokenizer: Any, folder: Path) -> TextEncoder:
    """As sentence-transformers would put it together. A plain encoder gives its mean token."""
    poolings, head = ["mean"], nn.Sequential()
    for module in _read(folder / "modules.json"):
        kind, place = module["type"].rpartition(".")[2], folder / module["path"]
        if kind == "Pooling":
            poolings = _poolings(json.loads((place / "config.json").read_bytes()))
        elif kind == "Dense":
            head.extend(_dense(place))
        if kind not in ("Transformer", "Pooling", "Dense", "Normalize") or not poolings:
            raise InputError(f"Cannot run the {kind} of the model {name!r}.", "Choose another.")
    model.pooler = None  # It is never used, and is random where the checkpoint left it out.
    own = _read(folder / "sentence_bert_config.json")
    places = getattr(model.config, "max_position_embeddings", _MOST_TOKENS)
    settings = {
        "pooling": f"the {' and '.join(poolings)} of the tokens",
        "prompt": _prompt(name, _read(folder / "config_sentence_transformers.json")),
        "lower_case": bool(own.get("do_lower_case")),
        "tokens": min(
            own.get("max_seq_length") or tokenizer.model_max_length, places, _MOST_TOKENS
        ),
    }
    return TextEncoder(name, _Sentences(model, poolings, head).eval(), tokenizer, settings)


def _poolings(config: Mapping[str, Any]) -> list[str]:
    """Empty if one is unknown. Older files have a flag for each, such as pooling_mode_cls_token."""
    named = config.get("pooling_mode") or [
        re.sub("^pooling_mode_|_tokens?$", "", key)
        for key, is_on in config.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    asked = {named} if isinstance(named, str) else {*named}
    return [name for name in _POOLINGS if name in asked] if asked <= {*_POOLINGS} else []


def _dense(folder: Path) -> nn.Sequential:
    config = _read(folder / "config.json")
    linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
    nn.ModuleDict({"linear": linear}).load_state_dict(load_file(folder / "model.safetensors"))
    return nn.Sequential(linear, _ACTIVATIONS[config["activation_function"].rpartition(".")[2]]())


def _prompt(name: str, config: Mapping[str, Any]) -> str:
    prompts = {key.lower(): prompt for key, prompt in config.get("prompts", {}).items()}
    for key in ("classification", str(config.get("default_prompt_name")).lower()):
        if key in prompts:
            return str(prompts[key])
    # E5 gives its prompt only in its model card.
    return "query: " if re.search(r"(^|[/-])e5-(small|base|large)(-v2)?$", name) else ""

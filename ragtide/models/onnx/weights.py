"""The files of the embedded models: which ones exactly, and where they come from."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from ragtide.errors import BadInput
from ragtide.progress import notice

WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"


@dataclass(frozen=True, slots=True)
class Model:
    """A model on the Hugging Face hub, with the SHA-256 of each file that is read."""

    repository: str
    revision: str
    checksums: dict[str, str]
    megabytes: int
    vocabulary: "Model | None" = None
    """It uses this model's tokenizer, which is the same as its own."""

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


EMBEDDING = Model(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    {
        WEIGHTS: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        TOKENIZER: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    },
    megabytes=480,
)
ENTAILMENT = Model(
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
    "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
    {
        WEIGHTS: "7c8e29f1115986d032e92b0fbaa0bdef1062a46f658b08705f237c05014a8541",
        TOKENIZER: "e23095eb61ba944c7be3a5d3e8ec19e37ce7ced0daa03550bde03e83c21b3f8a",
    },
    megabytes=574,
)
ENGLISH_ENTAILMENT = Model(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    {
        WEIGHTS: "06d6fd89edd4f97816831626daafbdb0b029cf63bae8edc0bccab1d64e2e7707",
        TOKENIZER: "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202",
    },
    megabytes=378,
)
RANKING = Model(
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    "1427fd652930e4ba29e8149678df786c240d8825",
    {
        WEIGHTS: "5daeca2481a76b5976a2bdc32f0a78532b6716da4f8cd3ff59460ef8d2f359b4",
    },
    megabytes=471,
    vocabulary=EMBEDDING,
)


def locate(model: Model, file: str) -> Path:
    """Return the path of one verified file, from the folder in RAGTIDE_MODELS or else from the hub."""
    if root := os.environ.get("RAGTIDE_MODELS"):
        path = Path(root).expanduser() / model.name / file
        advice = (
            f"Run: hf download {model.repository} {' '.join(model.checksums)} --revision {model.revision} "
            f'--local-dir "{path.parent}", or unset RAGTIDE_MODELS to download it on first use.'
        )
    else:
        path = _download(model, file)
        advice = f"Delete {path.resolve()} and run again to download it anew."
    try:
        with path.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"{path}: cannot read this model file ({error.strerror}). {advice}") from error
    if checksum != model.checksums[file]:
        raise BadInput(f"{path}: the file is damaged or from another model (wrong checksum). {advice}")
    return path


def fetch(*models: Model) -> None:
    """Download what is missing, without loading it."""
    for model in () if os.environ.get("RAGTIDE_MODELS") else models:
        for file in model.checksums:
            _download(model, file)


def _download(model: Model, file: str) -> Path:
    # The hub's client reads this once, on import.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model.repository, file, revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    if file == WEIGHTS:
        notice(f"Downloading {model.repository} ({model.megabytes} MB, once).")
    try:
        return Path(hf_hub_download(model.repository, file, revision=model.revision))
    # The client's failures share no base class: they come from its HTTP library, from Xet and from the disk.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BadInput(
            f"{constants.ENDPOINT}: cannot download {file} of {model.repository} ({cause}). Check the "
            "network and the free disk space, set HF_ENDPOINT to a mirror, or set RAGTIDE_MODELS to a "
            f"folder that holds {model.name}/{file}."
        ) from error

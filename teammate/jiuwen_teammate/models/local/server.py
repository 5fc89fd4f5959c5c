"""`local:` models: llama.cpp's server inside this process, on loopback, behind a random key."""

import logging
import os
import secrets
import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx2
from pydantic import SecretStr

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import phrase
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.models.settings import Endpoint, ModelSettings, Price

with needs_extra("local", phrase("model_setup.local_purpose")):
    import huggingface_hub
    import xllamacpp

    from jiuwen_teammate.models.local.gguf import convert, describe

logger = logging.getLogger("jiuwen_team")

SMALL_PARAMETERS = 4e9
_MAX_TOKENS = 32_768  # unless `context_tokens` asks for more: the whole window is allocated at the start
_QUANTS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_loading = threading.Lock()


class Running(NamedTuple):
    server: object  # stops when it is dropped
    endpoint: Endpoint
    window: int
    small: bool
    has_tools: bool


async def serve_locally(settings: ModelSettings) -> tuple[ModelSettings, Endpoint]:
    def load() -> Running:
        with _loading:
            return _start(settings.name, settings.context_tokens)

    running = await in_thread(load)
    small = running.small if settings.small is None else settings.small
    sampling = {"temperature": 0.3, "dry_multiplier": 0.8, "dry_allowed_length": 6} if small else {}
    return settings.model_copy(
        update={
            "context_tokens": running.window,
            "output_tokens": settings.output_tokens or (700 if small else running.window // 4),
            "small": small,
            "native_tools": settings.native_tools and running.has_tools,
            "price": Price(input=0, output=0),
            "silence_seconds": max(settings.silence_seconds, 900),  # a processor reads a long prompt slowly
            "extra": sampling | settings.extra,
        }
    ), running.endpoint


@cache
def _start(name: str, context_tokens: int | None) -> Running:
    path = find_weights(name)
    facts = describe(path)
    key = secrets.token_urlsafe(24)
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx = window = context_tokens or min(facts.window, _MAX_TOKENS)
    params.n_parallel, params.cache_ram_mib = 1, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui, params.verbosity = False, -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise TeamError("model_setup.cannot_load", path=path, cause=error) from error
    url = f"{server.listening_address}/v1"
    endpoint = Endpoint(api="chat", url=url, key=SecretStr(key), key_name=None, official=False)
    return Running(server, endpoint, window, facts.parameters < SMALL_PARAMETERS, facts.has_tools)


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return usable if usable <= 4 else max(4, usable // 2)


def find_weights(name: str) -> Path:
    """Return a GGUF file for a path, a folder of safetensors, or a hub repository (`owner/repo[:QUANT]`)."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if path.is_dir():
        return _converted(path, f"{path.resolve().name}-{max(int(f.stat().st_mtime) for f in [path, *path.iterdir()])}")
    if name.lower().endswith(".gguf") or name.count("/") != 1:
        raise UsageError("model_setup.no_file", name=name)
    repository, _, quant = name.partition(":")
    label = repository.replace("/", "--")
    if (ready := _cache_folder() / f"{label}.gguf").exists():
        return ready
    try:
        files = huggingface_hub.list_repo_files(repository)
        logger.info(phrase("model_setup.fetching", repository=repository))
        if ggufs := sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file):
            return _download_gguf(repository, ggufs, quant.lower())
        folder = huggingface_hub.snapshot_download(repository, allow_patterns=["*.json", "model*.safetensors"])
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise UsageError("model_setup.cannot_fetch", repository=repository, cause=str(error).splitlines()[0]) from error
    return _converted(Path(str(folder)), label)


def _download_gguf(repository: str, files: list[str], quant: str) -> Path:
    matches = [file for wanted in ([quant] if quant else [*_QUANTS, ""]) for file in files if wanted in file.lower()]
    if not matches:
        raise UsageError("model_setup.no_quant", repository=repository, quant=quant, files=files)
    stem = matches[0].partition("-00001-of-")[0]  # a large model comes in parts
    parts = [huggingface_hub.hf_hub_download(repository, file) for file in files if file.startswith(stem)]
    return Path(str(parts[0]))


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jiuwen-team" / "models"


def _converted(folder: Path, label: str) -> Path:
    from filelock import FileLock

    target = _cache_folder() / f"{label}.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            logger.info(phrase("model_setup.converting", name=label))
            convert(folder, draft := target.with_suffix(".part"))
            draft.replace(target)
    return target

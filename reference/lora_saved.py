"""Check that peft and transformers load what ebb saves, and compute what ebb does.

python reference/lora_saved.py

It needs Go, and the packages of requirements-current.txt. It has the tests of models/lora
keep each adapter and model that they save, with ebb's logits. It writes nothing.
"""

import json
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
from lora_cases import CAUSAL, PICTURE, SEQUENCE, auto, hf, run
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parent.parent
LEAST_FOLDERS = 60


def head_of(name: str) -> str:
    """Return the head of a class of transformers, or of a task of peft."""
    ends = {"LM": CAUSAL, "LMHeadModel": CAUSAL, "SEQ_CLS": SEQUENCE}
    ends |= {SEQUENCE: SEQUENCE, PICTURE: PICTURE}
    return next((head for end, head in ends.items() if name.endswith(end)), "")


def load_model(folder: Path) -> tuple[Any, str]:
    head = head_of(json.loads((folder / "config.json").read_text())["architectures"][0])
    model, report = auto(head).from_pretrained(folder, output_loading_info=True)
    # ebb's bare encoder has no pooler, and batch norms do not count their batches.
    missing = [
        key
        for key in report["missing_keys"]
        if not key.startswith("pooler.") and not key.endswith("num_batches_tracked")
    ]
    if missing or report["unexpected_keys"] or report["mismatched_keys"]:
        raise SystemExit(f"{folder}: {report}")
    if head == SEQUENCE:
        hf.AutoTokenizer.from_pretrained(folder)
    return model, head


def load_adapter(folder: Path) -> tuple[Any, str]:
    config = json.loads((folder / "adapter_config.json").read_text())
    task = config.get("task_type")
    head = head_of(task or config["auto_mapping"]["base_model_class"])
    options: dict[str, Any] = {"dtype": torch.float32}
    if head in (SEQUENCE, PICTURE) and (folder / "config.json").exists():
        options["config"] = hf.AutoConfig.from_pretrained(folder)
        options["ignore_mismatched_sizes"] = True
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys.*")
        if "config" in options:
            base = auto(head).from_pretrained(
                config["base_model_name_or_path"], **options
            )
            return peft.PeftModel.from_pretrained(base, folder), head
        loader: Any = peft.AutoPeftModelForCausalLM if task else peft.AutoPeftModel
        return loader.from_pretrained(str(folder), **options), head


def run_tests(package: str, scratch: str) -> None:
    command = ["go", "test", package, "-count=1", "-run=Save", "-keep", scratch]
    subprocess.run(command, cwd=ROOT, check=True)


def check_gguf_tokenizers(scratch: str) -> None:
    """Compare those that a model merged from a GGUF file is saved with to llama.cpp's ids."""
    run_tests("./internal/files/gguf", scratch)
    texts = json.loads((ROOT / "tokenizer/testdata/texts.json").read_text())
    cases = json.loads((ROOT / "internal/files/gguf/testdata/ids.json").read_text())
    for name, wanted in cases.items():
        tokenizer = hf.AutoTokenizer.from_pretrained(Path(scratch, "gguf", name))
        for text, ids in zip(texts, wanted, strict=True):
            if ids is not None and tokenizer(text)["input_ids"] != ids:
                raise SystemExit(f"{name}: {text!r} has other ids")
        print(f"{name}: the ids are the same")


def main() -> None:
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        check_gguf_tokenizers(scratch)
        run_tests("./models/lora", scratch)
        inputs = load_file(Path(scratch, "inputs.safetensors"))
        folders = sorted(path.parent for path in Path(scratch).rglob("ebb.safetensors"))
        for folder in folders:
            is_adapter = (folder / "adapter_config.json").exists()
            model, head = (load_adapter if is_adapter else load_model)(folder)
            with torch.no_grad():
                got = run(model.eval(), head, inputs)
            want = load_file(folder / "ebb.safetensors")["logits"]
            error = (got - want).abs().max().item()
            print(f"{folder.relative_to(scratch)}: the logits differ by {error:.1e}")
            if not error < 1e-4:
                raise SystemExit("that is too much")
        if len(folders) < LEAST_FOLDERS:
            raise SystemExit(f"only {len(folders)} folders were saved")


if __name__ == "__main__":
    main()

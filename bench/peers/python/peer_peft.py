"""peft's side of the LoRA row."""

import peer_torch
import peft
import torch
import transformers
import worker
from worker import Job, order


def lora(batch: int, length: int) -> Job:
    base = transformers.LlamaForCausalLM.from_pretrained(
        order["Model"], attn_implementation="sdpa", use_cache=False
    )
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(base.float(), config)
    for name, parameter in model.named_parameters():
        if "lora_A" in name:
            parameter.data.copy_(peer_torch.floats(2, *parameter.shape) / 32)
    trained = [p for p in model.parameters() if p.requires_grad]
    text = peer_torch.integers(1, 49000, batch, length + 1)
    return peer_torch.train(
        lambda ids: model(ids).logits.flatten(0, 1),
        torch.optim.AdamW(trained, lr=2e-4, weight_decay=0.01, fused=True),
        [(text[:, :-1], text[:, 1:].flatten())],
        2,
    )


if __name__ == "__main__":
    versions = f"{peft.__version__} on transformers {transformers.__version__}"
    worker.serve(versions, globals())

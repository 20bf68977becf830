"""Untrained language models, small enough to build in a test."""

import string
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

_HOME = TemporaryDirectory()
_FEW_HEADS = {"num_key_value_heads": 2, "head_dim": 16}
PECULIAR = {
    "qwen3_moe": _FEW_HEADS
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "granite": {"embedding_multiplier": 12.0, "logits_scaling": 8.0},
    "gemma2": _FEW_HEADS | {"final_logit_softcapping": 2.0},
    "cohere": {"logit_scale": 0.0625},
    "phi": {},
}
"""Causal models that route tokens, scale their embeddings or logits, or have an output bias."""
CAUSAL = ("gpt2", "llama", *PECULIAR)


@cache
def language_model(kind="bert"):
    """A folder with a model of three layers, whose tokens are letters and digits."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, normalizers

    tokens = ["[PAD]", "[UNK]", "[MASK]", "[END]", *string.ascii_lowercase, *string.digits, " "]
    letters = Tokenizer(models.BPE({t: n for n, t in enumerate(tokens)}, [], unk_token="[UNK]"))
    letters.normalizer = normalizers.Lowercase()
    letters.decoder = decoders.Fuse()
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(tokens), "max_position_embeddings": 80, "initializer_range": 0.2}
    if kind == "gemma3_text":
        kinds = ["sliding_attention", "sliding_attention", "full_attention"]
        sizes |= {
            "layer_types": kinds,
            "sliding_window": 2,
            "num_key_value_heads": 2,
            "head_dim": 16,
        }
    sizes |= PECULIAR.get(kind, {})
    sizes |= dict.fromkeys(["bos_token_id", "eos_token_id"], tokens.index("[END]"))
    config = transformers.AutoConfig.for_model(kind, intermediate_size=32, **sizes)
    folder = Path(_HOME.name) / kind
    with torch.random.fork_rng():
        torch.manual_seed(0)
        (
            transformers.AutoModelForCausalLM if kind in CAUSAL else transformers.AutoModel
        ).from_config(config).save_pretrained(folder)
    marks = (
        {"eos_token": "[END]"} if kind in CAUSAL else {"mask_token": "[MASK]", "eos_token": "[END]"}
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=letters, pad_token="[PAD]", **marks
    )
    tokenizer.save_pretrained(folder)
    return str(folder)

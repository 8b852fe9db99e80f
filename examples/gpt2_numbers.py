"""The spectrum of GPT-2's tokens for the numbers 0 to 99. Downloads the model, about 550 MB."""

import argparse
from pathlib import Path

from transformers import AutoModel, AutoTokenizer

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="openai-community/gpt2", help="a GPT-2, by name or folder")
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
ids = tokenizer.convert_tokens_to_ids([str(number) for number in range(100)])
matrix = gm.EmbeddingTable("wte.weight", 100, rows=ids)(AutoModel.from_pretrained(options.model))

print(f"Wave share {gm.wave_share(matrix):.3f}, chance {gm.chance_wave_share(*matrix.shape):.3f}")
print("Strongest periods:", ", ".join(f"{100 / f:.3g}" for f in gm.top_frequencies(matrix, 8)))
ax = gm.plot.spectrum(matrix)
ax.set_title("GPT-2's tokens for 0 to 99")
options.out.mkdir(parents=True, exist_ok=True)
ax.figure.savefig(options.out / "gpt2_numbers.png", dpi=110)

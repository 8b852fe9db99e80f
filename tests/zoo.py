"""Transformers that are not ours, and that differ as the field's do.

Run this file to train them. It keeps each one's weights while it memorizes and once it has grokked.
"""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokmetrics as gm

WEIGHTS = Path(__file__).with_name("zoo_weights")
WIDTH, HEADS, NEURONS = 48, 4, 96


class Encoder(nn.Module):
    """torch's own layers, with a table for each of the inputs' columns if `tables` is over 1."""

    def __init__(self, vocabulary, length, *, tables=1, is_causal=True, read=-1, **options):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(vocabulary, WIDTH) for _ in range(tables))
        self.position, self.read = nn.Parameter(torch.randn(length, WIDTH)), read
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, NEURONS, dropout=0.0, **options)
        norm = nn.LayerNorm(WIDTH) if layer.norm_first else None
        self.encoder = nn.TransformerEncoder(layer, 2, norm, enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, vocabulary)
        mask = nn.Transformer.generate_square_subsequent_mask(length) if is_causal else None
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, tokens):
        columns = [self.tables[i % len(self.tables)](each) for i, each in enumerate(tokens.T)]
        stream = torch.stack(columns, 1) + self.position
        if self.encoder.layers[0].self_attn.batch_first:
            return self.head(self.encoder(stream, self.mask)[:, self.read])
        return self.head(self.encoder(stream.transpose(0, 1), self.mask)[self.read])


class Layer(nn.Module):
    def __init__(self, is_fused):
        super().__init__()
        self.is_fused, self.norm1, self.norm2 = is_fused, nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv, self.proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, NEURONS), nn.Linear(NEURONS, WIDTH)

    def pattern(self, stream):
        query, key, _ = self.projections(stream)
        future = torch.ones(stream.shape[1], stream.shape[1]).triu(1).bool()
        scores = query @ key.mT / query.shape[3] ** 0.5
        return F.softmax(scores.masked_fill(future, -torch.inf), dim=3)

    def projections(self, stream):
        return self.qkv(self.norm1(stream)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, stream):
        if self.is_fused:
            heads = F.scaled_dot_product_attention(*self.projections(stream), is_causal=True)
        else:
            heads = self.pattern(stream) @ self.projections(stream)[2]
        stream = stream + self.proj(heads.transpose(1, 2).flatten(2))
        return stream + self.down(F.gelu(self.up(self.norm2(stream))))


class Handwritten(nn.Module):
    """Pre-norm, with logits at every position."""

    def __init__(self, vocabulary, length, *, is_fused, is_tied=False):
        super().__init__()
        self.embed, self.position = nn.Embedding(vocabulary, WIDTH), nn.Embedding(length, WIDTH)
        self.layers = nn.Sequential(Layer(is_fused), Layer(is_fused))
        self.norm, self.head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, vocabulary, bias=False)
        if is_tied:
            self.head.weight = self.embed.weight
            for table in (self.embed, self.position):
                nn.init.normal_(table.weight, std=0.1)

    def forward(self, tokens):
        return self.head(self.norm(self.layers(self.embed(tokens) + self.position.weight)))


def gpt2(vocabulary, length, **options):
    transformers = pytest.importorskip("transformers")

    sizes = {"n_embd": WIDTH, "n_head": HEADS, "n_inner": NEURONS, "n_positions": length}
    quiet = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
    config = transformers.GPT2Config(
        vocab_size=vocabulary,
        n_layer=2,
        bos_token_id=0,
        eos_token_id=0,
        **sizes,
        **quiet,
        **options,
    )
    return transformers.GPT2LMHeadModel(config)


@torch.no_grad()
def logits(model, tokens):
    outputs = model(tokens)
    outputs = getattr(outputs, "logits", outputs)
    return outputs[:, -1] if outputs.ndim == 3 else outputs


def layers_of(model, *endings):
    return [each for name, each in model.named_modules() if name.endswith(endings)]


def weights_of(layers):
    """As views (outputs, inputs), which GPT-2 keeps the other way round."""
    return [m.weight.data if isinstance(m, nn.Linear) else m.weight.data.T for m in layers]


def output_weights(model):
    return weights_of(layers_of(model, ".out_proj", ".proj", "attn.c_proj", "o_proj"))


def after_neurons(model):
    return layers_of(model, ".linear2", ".down", "mlp.c_proj")


def inputs_of(model, modules, tokens):
    seen = []
    hooks = [m.register_forward_pre_hook(lambda _, args: seen.append(args[0])) for m in modules]
    logits(model, tokens)
    for hook in hooks:
        hook.remove()
    return seen


@torch.no_grad()
def own_patterns(model, tokens):
    """By the way that each kind of model offers."""
    if isinstance(model, Handwritten):
        return list(
            map(Layer.pattern, model.layers, inputs_of(model, model.layers, tokens), strict=True)
        )
    if isinstance(model, Encoder):
        attentions = layers_of(model, "self_attn")
        return [
            each(x, x, x, attn_mask=model.mask, average_attn_weights=False)[1]
            for each, x in zip(attentions, inputs_of(model, attentions, tokens), strict=True)
        ]
    model = copy.deepcopy(model)
    model.set_attn_implementation("eager")
    return list(model(tokens, output_attentions=True).attentions)


def spelled(task, template, offset=0):
    """The pairs written into a template such as ["a", 0, "b", 1], with numbers from `offset`."""

    def examples(pairs, labels):
        operands = dict(zip("ab", pairs.T + offset, strict=True))
        columns = [
            operands.get(each) if each in operands else 0 * labels + each for each in template
        ]
        return torch.stack(columns, 1), labels + offset

    return gm.Task(examples(*task.train), examples(*task.test))


def two_hops(entities=16, relations=14):
    """An entity and two relations, answered by following two random maps. It is no group."""
    generator = torch.Generator().manual_seed(0)
    maps = torch.randint(entities, (relations, entities), generator=generator)
    questions = torch.cartesian_prod(*map(torch.arange, (entities, relations, relations)))
    entity, first, second = questions[torch.randperm(len(questions), generator=generator)].T
    inputs = torch.stack([entity, first + entities, second + entities], 1)
    labels, count = maps[second, maps[first, entity]], int(0.7 * len(inputs))
    bridges = maps[first, entity]
    task = gm.Task((inputs[:count], labels[:count]), (inputs[count:], labels[count:]))
    return task, (bridges[:count], bridges[count:])


def modular(operation, fraction=0.6):
    return gm.modular_task(operation, 43, train_fraction=fraction)


class Member(NamedTuple):
    model: Callable[[], nn.Module]
    task: Callable[[], gm.Task]
    operands: tuple[int, ...] = (0, 2)  # their positions
    offset: int = 0  # the token of the first residue
    read: int = -1


ZOO = {
    "post-norm encoder, multiply": Member(
        lambda: Encoder(45, 4, batch_first=True),
        lambda: spelled(modular("multiply"), ["a", 43, "b", 44]),
    ),
    "pre-norm encoder, positions first, divide": Member(
        lambda: Encoder(45, 4, norm_first=True),
        lambda: spelled(modular("divide"), ["a", 0, "b", 1], offset=2),
        offset=2,
    ),
    "two tables, read first, subtract": Member(
        lambda: Encoder(43, 2, tables=2, is_causal=False, read=0, batch_first=True),
        lambda: modular("subtract"),
        operands=(0, 1),
        read=0,
    ),
    "GPT-2, add": Member(
        lambda: gpt2(46, 5), lambda: spelled(modular("add"), [0, "a", 1, "b", 2], 3), (1, 3), 3
    ),
    "fused and tied, divide": Member(
        lambda: Handwritten(45, 4, is_fused=True, is_tied=True),
        lambda: spelled(modular("divide"), ["a", 43, "b", 44]),
    ),
    "own softmax, S5": Member(
        lambda: Handwritten(121, 3, is_fused=False),
        lambda: spelled(gm.group_task("S5", train_fraction=0.6), ["a", "b", 120]),
        operands=(0, 1),
    ),
    "fused, two hops": Member(lambda: Handwritten(30, 3, is_fused=True), lambda: two_hops()[0], ()),
}


def path_of(name, stage):
    return WEIGHTS / f"{'-'.join(name.lower().replace(',', '').split())}-{stage}.pt"


def trained(name, stage):
    model = ZOO[name].model()
    model.load_state_dict(torch.load(path_of(name, stage), weights_only=True))
    return model.eval(), ZOO[name].task()


def train(name):
    """It memorizes without decay, and then groks with it."""
    torch.manual_seed(0)
    model, task = ZOO[name].model(), ZOO[name].task()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, (0.9, 0.98), fused=True)
    for stage, decay, split in (("memorizing", 0, "train"), ("grokked", 1, "test")):
        optimizer.param_groups[0]["weight_decay"] = decay
        for seed in range(110):
            optimizer.param_groups[0]["lr"] = 3e-3 if seed < 100 else 5e-4  # to settle at the end
            options = {"steps": 200, "every": 200, "batch_size": 256, "progress": False}
            row = gm.train(model, optimizer, task, seed=seed, **options).row(-1)
            if row[f"{split}_accuracy"] >= 0.99:
                break
        print(
            name, stage, 200 * (seed + 1), row["train_accuracy"], row["test_accuracy"], flush=True
        )
        torch.save({n: w.half() for n, w in model.state_dict().items()}, path_of(name, stage))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in ZOO:
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            train(name)

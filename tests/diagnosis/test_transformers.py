"""Every sentence about transformers that are not ours, against a plain computation."""

import copy
import functools
import math
import pickle
import re
from typing import NamedTuple

import numpy as np
import pytest
import torch
import zoo
from torch import nn

import grokmetrics as gm


class Case(NamedTuple):
    name: str
    model: nn.Module
    task: gm.Task
    found: gm.Diagnosis

    @property
    def member(self):
        return zoo.ZOO[self.name]

    @property
    def has_rule(self):
        return self.found.verdict.startswith("generalizes")

    def sentence(self, start):
        (sentence,) = (each for each in self.found.sentences if re.match(start, each))
        return sentence

    def figures(self, start):
        return [float(each) / 100 for each in re.findall(r"(-?[\d.]+)%", self.sentence(start))]


@functools.cache
def case_of(name, stage):
    model, whole = zoo.trained(name, stage)
    # With no more test examples than a diagnosis samples, its figures are exact.
    task = gm.Task(whole.train, tuple(each[:512] for each in whole.test))
    return Case(name, model, task, gm.diagnose(model, task))


def cases(names=zoo.ZOO, stages=("memorizing", "grokked")):
    pairs = [(name, stage) for name in names for stage in stages]
    return pytest.mark.parametrize("case", pairs, ids=map(", ".join, pairs), indirect=True)


@pytest.fixture
def case(request):
    return case_of(*request.param)


GROUPS = [name for name in zoo.ZOO if "hops" not in name]


def accuracy(model, inputs, labels):
    return (zoo.logits(model, inputs).argmax(1) == labels).float().mean().item()


def margins(model, inputs, labels):
    logits = zoo.logits(model, inputs)
    right = logits.gather(1, labels[:, None])[:, 0]
    return right - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def projectors(case):
    """The group's tokens, and for each component its projector on their rows."""
    if "S5" in case.name:  # these are checked against the characters with the other bases
        basis = case.task.basis
        vectors = basis.coefficients(torch.eye(120))
        parts = (vectors[basis.component_of == k] for k in range(7))
        return torch.arange(120), [each.T @ each for each in parts]
    is_product = re.search("multiply|divide", case.name)
    residues = torch.tensor([pow(3, n, 43) for n in range(42)] if is_product else range(43))
    n, lags = len(residues), torch.arange(len(residues)) - torch.arange(len(residues))[:, None]
    waves = [
        torch.cos(2 * math.pi * (k * lags % n) / n) * (2 if 0 < 2 * k < n else 1) / n
        for k in range(n // 2 + 1)
    ]
    return residues + case.member.offset, waves


def tables_of(model):
    return zoo.layers_of(model, "tables.0", "tables.1", "embed", "wte")


def without(case, components):
    model, (rows, parts) = copy.deepcopy(case.model), projectors(case)
    for table in tables_of(model):
        table.weight.data[rows] -= sum(parts[k] for k in components) @ table.weight.data[rows]
    return model


def with_only(case, components):
    return without(case, set(range(1, len(projectors(case)[1]))) - set(components))


@cases()
def test_the_scores_and_the_verdict(case):
    train, test = (accuracy(case.model, *each) for each in (case.task.train, case.task.test))
    labels = torch.cat([case.task.train.labels, case.task.test.labels])
    chance = labels.bincount().max().item() / len(labels)
    assert case.figures("The network")[:3] == pytest.approx([train, test, chance], abs=6e-4)
    verdict = (
        "generalizes"
        if test >= 0.95
        else "generalizes in part"
        if test > chance + 0.1 * (1 - chance)
        else "memorizes"
    )
    assert case.found.verdict == verdict
    assert len(str(case.found).splitlines()) <= 24


@cases(GROUPS)
def test_the_tables_and_their_concentration(case):
    (rows, parts), tables = projectors(case), tables_of(case.model)
    matrix = torch.cat([each.weight.data[rows] for each in tables], 1)
    sizes = torch.stack([each.trace() for each in parts[1:]])

    def concentration(matrix):
        power = torch.stack([(each @ matrix).square().sum() for each in parts[1:]])
        return (power / power.sum() - sizes / sizes.sum()).abs().sum().item() / 2

    shuffled = np.mean([concentration(matrix[torch.randperm(len(rows))]) for _ in range(100)])
    assert [case.model.get_parameter(each.name) for each in case.found.tables] == [
        each.weight for each in tables
    ]
    assert case.found.concentration.value == pytest.approx(concentration(matrix), abs=1e-4)
    assert case.found.concentration.chance == pytest.approx(shuffled, abs=0.01)
    assert f"concentration of {concentration(matrix):.2f}" in case.sentence("Its tokens")


@cases(GROUPS)
def test_the_key_components(case):
    found, test = case.found, case.task.test
    if not case.has_rule:
        assert (found.key_components, found.kept) == ([], None)
        assert "is key" in case.sentence("No (frequency|component)")
        return
    intact = margins(case.model, *test)
    lost = {
        k: ((intact - margins(without(case, [k]), *test)).mean() / max(intact.mean(), intact.std()))
        for k in range(1, len(projectors(case)[1]))
    }
    lost = {k: each.item() for k, each in lost.items()}
    assert found.margin_lost[list(lost)] == pytest.approx(
        np.array(list(lost.values())), rel=5e-3, abs=1e-3
    )
    costly = sorted((k for k in lost if lost[k] >= 0.1), key=lost.get, reverse=True)
    keys = [k for k in costly if k not in found.harmonics]
    assert found.key_components == keys == gm.measures.key_components(case.model, case.task)
    figures, rest = case.figures("It uses"), max(lost[k] for k in lost if k not in costly)
    expected = [lost[keys[-1]], lost[keys[0]], max(rest, 0)]
    assert [*figures[:2], figures[-1]] == pytest.approx(expected, abs=0.02)
    n = len(projectors(case)[0])
    made = {(a * j + b * k) % n for j in keys for k in keys for a in range(-4, 5) for b in (0, 1)}
    assert set(found.harmonics) <= {*made, *(n - k for k in made)} - set(keys)

    figures = case.figures("(They are|It is|With only)")
    kept, dropped = (accuracy(each(case, keys), *test) for each in (with_only, without))
    assert [figures[0], figures[-3]] == pytest.approx([kept, dropped], abs=3e-3)
    enough, fewer = (accuracy(with_only(case, found.sufficient[:n]), *test) for n in (None, -1))
    assert enough >= found.chance + 0.9 * (found.test.accuracy - found.chance) > fewer
    assert enough == pytest.approx(found.sufficient_accuracy, abs=3e-3)
    assert "not sufficient" not in " ".join(found.sentences)


@cases()
def test_where_it_looks(case):
    names = dict(zip(case.member.operands, "ab", strict=False))
    clauses = case.sentence("On average over heads, the answer's position").split(";")
    for pattern, ours, clause in zip(
        zoo.own_patterns(case.model, case.task.test.inputs),
        case.found.attention,
        clauses,
        strict=True,
    ):
        shares = pattern[:, :, case.member.read].mean(0)
        np.testing.assert_allclose(ours.shares, shares, atol=1e-5)
        said = dict(re.findall(r"(a|b|position \d) \((\d+)%\)", clause))
        means = {names.get(k, f"position {k}"): v for k, v in enumerate(shares.mean(0).tolist())}
        assert max(means, key=means.get) in said
        for place, percent in said.items():
            assert int(percent) / 100 == pytest.approx(means[place], abs=0.0051)


@cases()
def test_what_it_cannot_do_without(case):
    examples, plain = case.task.test if case.has_rule else case.task.train, []

    def after_zeroing(weights):
        model = copy.deepcopy(case.model)
        weights(model).zero_()
        plain.append(accuracy(model, *examples))

    for n in range(2):
        after_zeroing(lambda model, n=n: zoo.output_weights(model)[n])
        for h in range(zoo.HEADS):
            after_zeroing(lambda m, n=n, h=h: zoo.output_weights(m)[n].chunk(zoo.HEADS, 1)[h])
    for n in range(2):
        after_zeroing(lambda model, n=n: zoo.after_neurons(model)[n].weight.data)
    slack = 3e-3 if case.has_rule else 0.07  # three standard errors of a sample of 512
    assert list(case.found.silenced.values()) == pytest.approx(plain, abs=slack)
    halfway = (accuracy(case.model, *examples) + case.found.chance) / 2
    sentence = case.sentence("It cannot do without")
    for name, value in zip(case.found.silenced, plain, strict=True):
        if abs(value - halfway) > slack and " more." not in sentence:
            assert (f"{name} (" in sentence) == (value < halfway)


def neurons_at_the_answer(case, tokens):
    layers = zoo.inputs_of(case.model, zoo.after_neurons(case.model), tokens)
    return [
        (x if len(x) == len(tokens) else x.transpose(0, 1))[:, case.member.read] for x in layers
    ]


@cases(GROUPS)
def test_the_neurons_of_every_layer(case):
    rows, parts = projectors(case)
    tokens = case.task.train.inputs[:1].repeat(len(rows) ** 2, 1)
    tokens[:, case.member.operands] = torch.cartesian_prod(rows, rows)
    said = re.findall(r"(\d+) of 96", case.sentence("Neurons with 85%"))
    for values, ours, count in zip(
        neurons_at_the_answer(case, tokens), case.found.layers.values(), said, strict=True
    ):
        grids = (values - values.mean(0)).T.unflatten(1, (len(rows), len(rows))).contiguous()
        spans = (parts[0] + each for each in parts[1:])
        power = torch.stack([(each @ grids @ each).square().sum((1, 2)) for each in spans])
        explained = (power / grids.square().sum((1, 2))).nan_to_num().amax(0)
        np.testing.assert_allclose(np.nan_to_num(ours.explained), explained, atol=2e-3)
        assert (explained > 0.852).sum() <= int(count) <= (explained > 0.848).sum()


@cases(["fused, two hops"])
def test_without_a_group_it_counts_the_live_neurons(case):
    layers = neurons_at_the_answer(case, case.task.train.inputs)
    said = re.findall(r"(\d+) of 96", case.sentence("Of its neurons"))
    assert list(map(int, said)) == [(each.std(0) > 0).sum() for each in layers]
    assert "not pairs of tokens" in case.sentence("Components are left out")


def discriminant_score(case, name, train, test):
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    module, seen = case.model.get_submodule(name), []
    hook = module.register_forward_hook(lambda _, __, output: seen.append(output))
    for inputs, _ in (train, test):
        zoo.logits(case.model, inputs)
        values = seen.pop()
        values = values[0] if isinstance(values, tuple) else values
        values = values if len(values) == len(inputs) else values.transpose(0, 1)
        seen.insert(0, (values[:, case.member.read] if values.ndim == 3 else values).double())
    hook.remove()
    fitted = analysis.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4)
    return fitted.fit(seen[1], train[1]).score(seen[0], test[1])


@cases()
def test_where_the_answer_can_first_be_read(case):
    found, task = case.found, case.task
    test = task.test if "hops" in case.name else task.unmirrored_test
    blocks = [name for name in found.probes if re.search(r"(layers|\.h)\.\d$", name)]
    plain = {
        name: discriminant_score(case, name, task.train, test)
        for name in (*blocks, found.answer_site or blocks[0])
    }
    assert {name: found.probes[name].accuracy for name in plain} == pytest.approx(plain, abs=0.06)
    if found.test.accuracy > 0.5:
        said = case.figures("The answer can first be read")
        assert said[0] == pytest.approx(plain[found.answer_site], abs=0.06)
        assert said[0] > said[1]
    else:
        assert max(plain.values()) < case.figures("No layer makes the answer")[0] + 0.06 < 0.35


def test_a_probe_finds_the_first_hop_only_once_it_has_grokked():
    (task, bridges), scores = zoo.two_hops(), {}
    for stage in ("memorizing", "grokked"):
        case = case_of("fused, two hops", stage)
        scores[stage] = gm.measures.probe(case.model, task, "layers.1.proj", labels=bridges)
        sets = [
            (each.inputs, own) for each, own in zip((task.train, task.test), bridges, strict=True)
        ]
        plain = discriminant_score(case, "layers.1.proj", *sets)
        assert scores[stage].accuracy == pytest.approx(plain, abs=0.02)
    assert scores["grokked"].accuracy > 0.9 > 0.6 > scores["memorizing"].accuracy
    assert scores["grokked"].control < 0.4


@pytest.mark.slow
@cases(stages=["grokked"])
def test_the_model_is_left_as_it_was(case):
    model = copy.deepcopy(case.model).train()
    before, state = pickle.dumps(copy.deepcopy(model).state_dict()), torch.get_rng_state()
    attributes = [(set(vars(each)), len(each._forward_hooks)) for each in model.modules()]
    assert gm.diagnose(model, case.task).sentences == case.found.sentences
    torch.testing.assert_close(model.state_dict(), pickle.loads(before), rtol=0, atol=0)
    assert attributes == [(set(vars(each)), len(each._forward_hooks)) for each in model.modules()]
    assert all(each.training for each in model.modules())
    assert torch.equal(state, torch.get_rng_state())

"""A device without float64, as Apple's MPS is. Its tensors stand in for those of a real Mac."""

import pytest
import torch
from helpers import plain_mlp, small_mlp
from torch import nn
from torch.utils._pytree import tree_leaves

import grokmetrics as gm
from grokmetrics import measures

TASK, TABLE = gm.modular_addition(11), gm.EmbeddingTable("0.weight", 11)


class OnDevice(torch.Tensor):
    """Whatever is computed from it stays on the device, until `.cpu()`."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if func is torch.Tensor.cpu:
            with torch._C.DisableTorchFunctionSubclass():
                return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            for tensor in tree_leaves(result):
                if isinstance(tensor, cls) and tensor.dtype in (torch.float64, torch.complex128):
                    raise TypeError(f"{func.__name__}: this device has no float64")
        return result

    def __deepcopy__(self, memo):
        return nn.Parameter(self.detach().clone())


def network(on_device):
    model = plain_mlp(small_mlp())
    for layer in model if on_device else ():
        for name, parameter in list(layer.named_parameters()):
            setattr(layer, name, nn.Parameter(parameter.detach().as_subclass(OnDevice)))
    return model


def test_the_stand_in_forbids_float64():
    with pytest.raises(TypeError, match="no float64"):
        network(True)(TASK.test.inputs).sum(dtype=torch.float64)


@pytest.mark.parametrize("loss", ["cross_entropy", "cross_entropy64"])
def test_training_and_every_measure_match_the_cpu(loss):
    def run(model):
        def logits(model):
            return measures.pair_logits(model, 11)

        everything = {
            "embedding": gm.snapshot(TABLE),
            "norms": gm.parameter_norms,
            "distance": measures.distance_from(model),
            "gini": lambda m: measures.gini(TABLE(m)),
            "rank": lambda m: measures.effective_rank(TABLE(m)),
            "curve": lambda m: gm.ablation_curve(m, TABLE, *TASK.test),
            "restricted": lambda m: measures.restricted_loss(logits(m), [1], *TASK.test),
            "excluded": lambda m: measures.excluded_loss(logits(m), [1], *TASK.test),
            "algorithm": lambda m: measures.clock_or_pizza(m, TABLE)[2:],
            "collapse": lambda m: measures.softmax_collapse(logits(m), dtype=torch.float64),
            "units": lambda m: measures.activation_sparsity(m, TASK.test.inputs),
            "logit": lambda m: measures.logit_similarity(m, TASK),
            "neurons": lambda m: measures.neuron_components(m, TASK, "3"),
            "answer": lambda m: measures.answer_shares(m, TASK),
            "diagnosis": lambda m: gm.diagnose(m, TASK).power,
            "complexity": lambda m: measures.local_complexity(m, TASK.test.inputs, table=TABLE),
        }
        optimizer = gm.NormProjection(torch.optim.SGD(model.parameters(), 0.1), 5)
        tracker = gm.Tracker(model, embedding=TABLE, measures=everything, every=2)
        tracker.watch(optimizer)
        return gm.train(
            model, gm.OrthogonalGradients(optimizer), TASK, steps=2, loss=loss, tracker=tracker
        )

    ours, expected = run(network(True)), run(network(False))
    for name in expected.columns:
        assert ours.series(name)[1] == pytest.approx(expected.series(name)[1], abs=1e-4), name

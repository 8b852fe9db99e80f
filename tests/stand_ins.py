"""Devices that are not here, each refusing what the real one refuses."""

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves, tree_map

CUDA = torch.device("cuda", 0)


class OnMps(torch.Tensor):
    """It has no float64. Whatever is computed from it stays on the device, until `.cpu()`."""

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


class OnCuda(torch.Tensor):
    """A CPU tensor that `Cuda` treats as a GPU's."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return nn.Parameter(copy) if isinstance(self, nn.Parameter) else copy


class Cuda(TorchFunctionMode):
    """Inside it "cuda" is a device. It mixes with no CPU tensor, generator or NumPy array."""

    def __init__(self, is_default=False):
        super().__init__()
        self.is_default = is_default

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        is_there = any(isinstance(each, OnCuda) for each in tensors)
        if name == "__get__" and (field := getattr(func.__self__, "__name__", "")) and is_there:
            if field in (answers := {"device": CUDA, "is_cuda": True, "is_cpu": False}):
                return answers[field]
        elif name in ("numpy", "__array__") and is_there:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        elif name in ("to", "cpu"):
            return self._moved(name, args, kwargs)
        elif name in ("__getitem__", "__setitem__"):  # indices may be on the CPU, and values move
            is_there = isinstance(args[0], OnCuda)
            if not is_there and any(isinstance(i, OnCuda) and i.ndim for i in tree_leaves(args[1])):
                raise RuntimeError("indices should be either on cpu or on the same device")
        elif is_there and name != "copy_" and any(_is_a_cpu_array(each) for each in tensors):
            raise RuntimeError(f"{name}: Expected all tensors to be on the same device")
        if name == "copy_":
            return func(*args, **kwargs)
        if kwargs.get("device") is not None:
            is_there = torch.device(kwargs["device"]).type == "cuda"
        elif self.is_default and func in _device_constructors():
            is_there = True
        if is_there and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = func(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))
        return tree_map(lambda each: _placed(each, is_there), result)

    def _moved(self, name, args, kwargs):
        tensor, *options = (*args, *kwargs.values())
        is_there, dtype = isinstance(tensor, OnCuda) and name == "to", tensor.dtype
        for option in options:
            if isinstance(option, torch.Tensor):
                is_there, dtype = isinstance(option, OnCuda), option.dtype
            elif isinstance(option, str | torch.device):
                is_there = torch.device(option).type == "cuda"
            elif isinstance(option, torch.dtype):
                dtype = option
        is_moving = is_there != isinstance(tensor, OnCuda)
        return _placed(tensor.to(dtype, copy=is_moving), is_there)


def _is_a_cpu_array(tensor):
    return tensor.ndim > 0 and not isinstance(tensor, OnCuda)


def _placed(value, is_there):
    if type(value) in (torch.Tensor, OnCuda):
        value.__class__ = OnCuda if is_there else torch.Tensor
    return value


def moved(model, kind):
    """The model, with its parameters on a stand-in."""
    for layer in model.modules():
        for name, parameter in list(layer.named_parameters(recurse=False)):
            weights = parameter.detach().as_subclass(kind)
            weights._is_param = True
            setattr(layer, name, weights.requires_grad_())
    return model

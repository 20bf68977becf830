"""Tensors that say they are on a GPU and compute on the CPU, for machines that have none.

They meet CUDA's rules: its autocast, no mixing with CPU tensors, no `.numpy()`; and, as on Apple's
GPUs, there is no float64. That finds most faults of placement and type, and says nothing of speed
or of a GPU's own kernels. It patches torch for good, so it belongs in a process of its own.
"""

import re

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hyperrec.nn import precision


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


backend_registration._setup_privateuseone_for_python_backend("standin", _Backend())
(_library := torch.library.Library("_", "IMPL")).fallback(
    torch.library.fallthrough_kernel, "AutocastPrivateUse1"
)
GPU, CPU = torch.device("standin", 0), torch.device("cpu")
_NARROWED = re.compile(
    r"linear|(__)?matmul(__)?|(b?addb?|b)?mm|einsum|scaled_dot_product_attention"
)
_WIDENED = re.compile(
    r"(log_)?softmax|(layer_)?norm|normalize|(cum)?sum|exp|log|log1p|(__)?pow(__)?|square|rsqrt"
    r"|softplus|cross_entropy|mse_loss"
)
_MAY_MIX = ("copy_", "_to_copy", "_has_compatible_shallow_copy_type")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"this GPU has no {inner.dtype}")
        x = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=GPU
        )
        x.inner = inner
        return x

    def tolist(self):
        return self.inner.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__.partition(".")[0]
        tensors = [x for x in tree_leaves((arguments, options)) if torch.is_tensor(x)]
        on_gpu = any(isinstance(x, OnGpu) for x in tensors)
        if on_gpu and name not in _MAY_MIX:
            if name in _INDEXING:  # a GPU tensor takes indices from anywhere
                tensors = [x for x in arguments if torch.is_tensor(x)]
            if any(x.dim() and not isinstance(x, OnGpu) for x in tensors):
                raise RuntimeError(f"{name} got tensors on two devices")
        if options.get("device") is not None:
            on_gpu = torch.device(options["device"]).type == GPU.type
            options["device"] = CPU if on_gpu else options["device"]
        owners = {id(x.inner): x for x in tensors if isinstance(x, OnGpu)}
        plain, options = tree_map_only(OnGpu, lambda x: x.inner, (arguments, options))
        result = function(*plain, **options)
        if name == "copy_":
            return arguments[0]
        if not on_gpu:
            return result
        return tree_map_only(
            torch.Tensor, lambda x: owners[id(x)] if id(x) in owners else OnGpu(x), result
        )


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        return OnGpu.__torch_dispatch__(function, types, arguments, options)


class _Functions(TorchFunctionMode):
    """Autocast, and the functions that go round the dispatcher."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        name = getattr(function, "__name__", "") if torch.is_autocast_enabled(GPU.type) else ""
        if _NARROWED.fullmatch(name) or _WIDENED.fullmatch(name):
            dtype = torch.bfloat16 if _NARROWED.fullmatch(name) else torch.float32
            arguments = tree_map_only(
                OnGpu, lambda x: x.to(dtype) if x.is_floating_point() else x, arguments
            )
        if function is torch.Tensor.new_tensor:
            like, *arguments = arguments
            function, options = torch.tensor, {"dtype": like.dtype, "device": like.device} | options
        if function in (torch.tensor, torch.as_tensor) and (device := options.pop("device", None)):
            return function(*arguments, **options).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            index = tuple(torch.as_tensor(x) if hasattr(x, "__len__") else x for x in index)
            value = [
                x if torch.is_tensor(x) else torch.tensor(x, dtype=arguments[0].dtype)
                for x in arguments[2:]
            ]
            arguments = arguments[0], index, *value
        return function(*arguments, **options)


def install():
    """Returns the device's name."""
    precision.has_bfloat16 = lambda device: device.type == GPU.type
    torch.inference_mode = lambda mode=True: torch.no_grad()  # which a subclass can pass through
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_swap_module_params_on_conversion(True)
    _Operations().__enter__()
    _Functions().__enter__()
    return str(GPU)

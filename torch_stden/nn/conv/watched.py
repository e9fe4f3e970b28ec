import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from torch.utils.hooks import RemovableHandle
from torch_geometric.nn import MessagePassing


class WatchedMessagePassing(MessagePassing):
    """Knows which steps have hooks, so that a layer takes no short cut past them."""

    has_own_propagate = False

    def __init_subclass__(cls) -> None:
        cls.has_own_propagate |= "propagate" in vars(cls)
        # Where PyG cannot read a subclass's source, it would keep the parent's generated method.
        cls.propagate = cls.propagate if cls.has_own_propagate else MessagePassing.propagate

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._hooked: OrderedDict[int, str] = OrderedDict()

    @property
    def hooked_steps(self) -> set[str]:
        """Any of ``"propagate"``, ``"message"``, ``"aggregate"`` and ``"fused"``."""
        return set(self._hooked.values())

    def _note(self, step: str, handle: RemovableHandle) -> RemovableHandle:
        self._hooked[handle.id] = step
        handle.extra_dict_ref += (weakref.ref(self._hooked),)  # removing the hook removes the note
        return handle

    def register_propagate_forward_pre_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("propagate", super().register_propagate_forward_pre_hook(hook))

    def register_propagate_forward_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("propagate", super().register_propagate_forward_hook(hook))

    def register_message_forward_pre_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("message", super().register_message_forward_pre_hook(hook))

    def register_message_forward_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("message", super().register_message_forward_hook(hook))

    def register_aggregate_forward_pre_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("aggregate", super().register_aggregate_forward_pre_hook(hook))

    def register_aggregate_forward_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("aggregate", super().register_aggregate_forward_hook(hook))

    def register_message_and_aggregate_forward_pre_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("fused", super().register_message_and_aggregate_forward_pre_hook(hook))

    def register_message_and_aggregate_forward_hook(self, hook: Callable) -> RemovableHandle:
        return self._note("fused", super().register_message_and_aggregate_forward_hook(hook))

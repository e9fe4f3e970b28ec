import inspect

from torch.nn import Module


def named_arguments(module: Module) -> list[str]:
    """The parameters of ``module.forward``, in order.

    A wrapper that passes ``**kwargs`` on also takes those of the modules within it.
    """
    parameters = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        names += [name for child in module.children() for name in named_arguments(child)]
    return names

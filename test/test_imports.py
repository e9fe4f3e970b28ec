import inspect
import subprocess
import sys

from torch_stden import io


def test_layers_and_transforms_load_neither_lightning_nor_matplotlib():
    code = "import sys, torch_stden.nn, torch_stden.transforms; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "torch_stden.nn" in loaded
    assert not loaded & {"lightning", "pytorch_lightning", "matplotlib"}


def test_a_signature_can_name_a_class_that_is_not_imported():
    assert list(inspect.signature(io.write_table).parameters) == ["frame", "path", "network"]

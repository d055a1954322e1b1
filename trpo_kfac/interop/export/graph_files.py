"""Writes a frozen graph as a GraphDef, a SavedModel or ONNX, and runs each from its file again."""

import logging
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple

import numpy as np

from trpo_kfac.graph import tf
from trpo_kfac.interop.export.frozen import Frozen
from trpo_kfac.messages import InputError, how_to_install, import_if_installed, one_line, silenced

Arrays = Dict[str, np.ndarray]
ONNX_OPSET = 13


class GraphFormat(NamedTuple):
    write: Callable[[Path, Frozen], None]
    run: Callable[[Path, Arrays, List[str]], List[np.ndarray]]  # path, inputs and the outputs' names


def _write_graphdef(path: Path, frozen: Frozen) -> None:
    path.write_bytes(frozen.graph_def.SerializeToString())


def _run_graphdef(path: Path, inputs: Arrays, outputs: List[str]) -> List[np.ndarray]:
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        return session.run([f"{name}:0" for name in outputs], {f"{name}:0": array for name, array in inputs.items()})


def _write_savedmodel(path: Path, frozen: Frozen) -> None:
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.import_graph_def(frozen.graph_def, name="")
        sides = [{name: graph.get_tensor_by_name(f"{name}:0") for name in names} for names in frozen[1:]]
        tf.saved_model.simple_save(session, str(path), *sides)


def _run_savedmodel(path: Path, inputs: Arrays, outputs: List[str]) -> List[np.ndarray]:
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.loader.load(session, ["serve"], str(path)).signature_def["serving_default"]
        feed = {signature.inputs[name].name: array for name, array in inputs.items()}
        return session.run([signature.outputs[name].name for name in outputs], feed)


def _extra(name: str) -> Any:
    """Imports a module of the extra `onnx`, or says how to install it."""
    module = import_if_installed(name)
    if module is None:
        raise InputError(f"ONNX export needs {name}. {how_to_install('onnx')}")
    return module


def _write_onnx(path: Path, frozen: Frozen) -> None:
    tf2onnx = _extra("tf2onnx")
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    inputs, outputs = ([f"{name}:0" for name in names] for names in frozen[1:])
    plain = {name: name[: -len(":0")] for name in inputs + outputs}
    try:
        with silenced():
            model, _ = tf2onnx.convert.from_graph_def(
                frozen.graph_def, input_names=inputs, output_names=outputs, opset=ONNX_OPSET, tensors_to_rename=plain
            )
    except Exception as error:
        raise InputError(f"ONNX can't express this network: {one_line(error)}. Use --format graphdef.") from error
    path.write_bytes(model.SerializeToString())


def _run_onnx(path: Path, inputs: Arrays, outputs: List[str]) -> List[np.ndarray]:
    runtime = _extra("onnxruntime")
    runtime.set_default_logger_severity(4)
    try:
        return runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(outputs, inputs)
    except Exception as error:
        raise InputError(f"ONNX Runtime can't run this network: {one_line(error)}. Use --format graphdef.") from error


GRAPH_FORMATS = {
    "graphdef": GraphFormat(_write_graphdef, _run_graphdef),
    "savedmodel": GraphFormat(_write_savedmodel, _run_savedmodel),
    "onnx": GraphFormat(_write_onnx, _run_onnx),
}

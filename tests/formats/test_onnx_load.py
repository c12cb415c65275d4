import copy
import random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from dllogic.errors import InputError
from dllogic.formats.onnx import load_onnx
from dllogic.formats.onnx.load import translate
from dllogic.formats.onnx.operators import RULES

onnxruntime.set_default_logger_severity(4)


def weights(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.2, 1, shape).astype("f4")


def ints(*values):
    return np.array(values, np.int64)


def model(shape, *steps, opset=18):
    """Each step is (operator, inputs, attributes). "x" is the input, and "_" the step before."""
    nodes, constants, last = [], [], "x"
    for number, (operator, operands, attributes) in enumerate(steps):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(constants)}"))
                operand = constants[-1].name
            names.append(last if operand == "_" else operand)
        last = f"s{number}"
        outputs = [f"spare{number}", last] if operator == "Split" else [last]
        nodes.append(helper.make_node(operator, names, outputs, **attributes))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info(last, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "test", [x], [y], constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])


def step(operator, *operands, **attributes):
    return operator, operands or ["_"], attributes


def assert_matches_onnxruntime(proto, shape):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    network = translate(proto)
    x = torch.randn(7, *network.input_shapes[0], generator=torch.manual_seed(0))
    expected = [session.run(None, {"x": row.numpy().reshape(shape)})[0] for row in x]
    actual = network(x).detach()
    assert actual.shape[1:] == network.output_shapes[0]
    assert actual.shape[1:] in (expected[0].shape, expected[0].shape[1:])
    np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), 1e-4, 1e-5)


IMAGE, ROW = [1, 2, 5, 6], [1, 4]
UNARY = "Abs Cos Dropout Elu Erf Exp HardSigmoid HardSwish Identity LeakyRelu Neg Reciprocal Relu"
CASES = [
    *((ROW, step(name)) for name in f"{UNARY} Sigmoid Sin Softplus Tanh".split()),
    *((ROW, step("Abs"), step(name)) for name in ("Log", "Sqrt")),
    *(
        (IMAGE, step(name, *operands))
        for name in ("Add", "Sub", "Mul", "Div", "Max", "Min")
        for operands in (["x", weights(2, 1, 1)], [weights(6), "x"], ["x", weights(3, 1, 1, 1)])
    ),
    *(
        (IMAGE, step(name, "x", axes, keepdims=keep))
        for name in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
        for axes, keep in ((ints(1, -1), 0), (ints(0, 2), 1))
    ),
    *((IMAGE, step(name, axis=axis)) for name in ("Softmax", "LogSoftmax") for axis in (0, 2)),
    (IMAGE, step("GlobalAveragePool")),
    (IMAGE, step("GlobalMaxPool")),
    (IMAGE, step("Flatten", axis=2), step("Mul", "_", weights(2, 1))),
    (IMAGE, step("Transpose"), step("Unsqueeze", "_", ints(-1, 0)), step("Squeeze")),
    (IMAGE, step("Transpose", perm=[0, 2, 3, 1]), step("Reshape", "_", ints(1, 60))),
    (IMAGE, step("Reshape", "x", ints(0, -1, 3)), step("MatMul", "_", weights(3, 2))),
    (IMAGE, step("BatchNormalization", "x", weights(2), -weights(2), weights(2), weights(2))),
    (IMAGE, step("LayerNormalization", "x", weights(5, 6), weights(5, 6), axis=2)),
    (
        IMAGE,
        step("Reshape", "x", ints(2, 1, 5, 6)),
        step("Conv", "_", weights(3, 1, 2, 2)),
        step("Pad", "_", ints(0, 0, 1, 2, 0, 0, 1, 0), mode="reflect"),
        step("MaxPool", kernel_shape=[2, 2]),
    ),
    (IMAGE, step("PRelu", "x", weights(2, 1, 1))),
    (IMAGE, step("Conv", "x", weights(4, 1, 2, 3), weights(4), group=2, dilations=[2, 1])),
    (IMAGE, step("ConvTranspose", "x", weights(2, 3, 3, 3), strides=[2, 1], pads=[1, 0, 1, 0])),
    (IMAGE, step("MaxPool", kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)),
    (IMAGE, step("Pad", "x", ints(0, 1, 0, 2, 0, 0, 1, 0), np.float32(2))),
    *((IMAGE, step("Pad", "x", ints(0, 0, 1, 2, 0, 0, 1, 0), mode=m)) for m in ("edge", "reflect")),
    (IMAGE, step("Slice", "x", ints(1, -1), ints(99, -99), ints(2, 3), ints(2, -2))),
    (IMAGE, step("Gather", "x", ints([0, -1], [2, 2]), axis=2)),
    (IMAGE, step("Gather", "x", np.int64(1), axis=1)),
    (IMAGE, step("Split", axis=2, num_outputs=2)),
    (ROW, step("Relu"), step("Concat", "x", weights(1, 2), "_", axis=-1)),
    (ROW, step("Concat", "x", "x", axis=0), step("Sum", weights(4), weights(2, 1), "_")),
    (ROW, step("Expand", "x", ints(3, 1))),
    (ROW, step("Clip", "x", "", np.float32(0.3)), step("Cast", to=TensorProto.FLOAT)),
    (ROW, step("Pow", "x", np.float32(3))),
    (ROW, step("Gemm", "x", weights(3, 4), weights(3), transB=1, alpha=0.5, beta=2.0)),
    (ROW, step("Gemm", "x", weights(1, 3), weights(4, 1), transA=1)),
    (ROW, step("Gemm", weights(3, 4), "x", weights(3, 1), transB=1)),
    (ROW, step("Transpose"), step("MatMul", "_", "x"), step("MatMul", "_", weights(4))),
    ([4], step("MatMul", weights(3, 4), "x"), step("Add", "_", weights(3))),
    ([4], step("MatMul", "x", "x")),
    (
        IMAGE,
        step("Shape"),
        step("Gather", "_", np.int64(0)),
        step("Unsqueeze", "_", ints(0)),
        step("Concat", "_", ints(-1), axis=0),
        step("Reshape", "x", "_"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(s[0] for s in case[1:]))
def test_operators_match_onnxruntime(case):
    assert_matches_onnxruntime(model(*case), case[0])


def test_every_operator_has_a_case():
    assert set(RULES) - {s[0] for case in CASES for s in case[1:]} == {"AveragePool", "Gelu"}


@pytest.mark.parametrize(
    ("opset", "only"),
    [
        (20, step("Gelu", approximate="tanh")),
        (11, step("Softmax")),
        (9, step("Clip", min=-0.5, max=0.5)),
        (9, step("Slice", starts=[1], ends=[3], axes=[2])),
        (9, step("Pad", pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.0)),
        (9, step("ReduceMean", axes=[1])),
    ],
)
def test_other_opsets(opset, only):
    assert_matches_onnxruntime(model(IMAGE, only, opset=opset), IMAGE)


@given(
    st.sampled_from(["Conv", "MaxPool", "AveragePool"]),
    st.lists(st.integers(2, 4), min_size=2, max_size=2),
    st.lists(st.integers(1, 2), min_size=2, max_size=2),
    st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"])
    | st.lists(st.integers(0, 1), min_size=4, max_size=4),
    st.integers(0, 1),
)
def test_same_and_uneven_padding(operator, kernel, strides, padding, count_padding):
    window = {"kernel_shape": kernel, "strides": strides}
    window["auto_pad" if isinstance(padding, str) else "pads"] = padding
    if operator == "AveragePool":
        window["count_include_pad"] = count_padding
    operands = ["x", weights(3, 2, *kernel)] if operator == "Conv" else ["x"]
    assert_matches_onnxruntime(model(IMAGE, step(operator, *operands, **window)), IMAGE)


def test_a_batch_of_four_baked_in_still_batches():
    baked = model([4, 2, 3], step("Reshape", "x", ints(4, -1)), step("MatMul", "_", weights(6, 2)))
    network, x = translate(baked), torch.rand(7, 2, 3)
    torch.testing.assert_close(network(x), x.flatten(1) @ torch.from_numpy(weights(6, 2)))


def test_a_convolutional_network_exported_with_a_batch_of_four():
    layers = (
        step("Conv", "x", weights(3, 2, 2, 2)),
        step("BatchNormalization", "_", *[weights(3)] * 4),
        step("AveragePool", kernel_shape=[2, 2]),
        step("Flatten"),
    )
    four, one = (translate(model([rows, 2, 5, 6], *layers)) for rows in (4, 1))
    x = torch.rand(7, 2, 5, 6)
    torch.testing.assert_close(four(x), one(x))


def test_a_first_axis_that_is_no_batch_is_kept():
    mixing = model([4, 3], step("Softmax", axis=0))
    assert translate(mixing).input_shapes == ((4, 3),)
    assert_matches_onnxruntime(mixing, [4, 3])


def normalised_network():
    return model(
        ROW,
        step("Sub", "x", weights(4)),
        step("Div", "_", weights(4)),
        step("MatMul", "_", weights(4, 3)),
        step("Add", "_", weights(3)),
        step("BatchNormalization", "_", weights(3), weights(3), weights(3), weights(3)),
        step("Mul", "_", weights(3)),
        step("Add", "_", weights(3)),
    )


def test_weights_learn_while_constants_and_statistics_stay():
    network = translate(normalised_network()).train()
    before = copy.deepcopy(network.state_dict())
    network(torch.rand(5, 4)).sum().backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    moved = {name for name, now in network.state_dict().items() if not now.equal(before[name])}
    assert moved == {"c2", "c3", "c4", "c5"}


def test_a_double_copy_leaves_the_original_alone():
    network, x = translate(normalised_network()), torch.rand(3, 4)
    double = copy.deepcopy(network).double()
    torch.testing.assert_close(double(x.double()).float(), network(x))


def test_one_error_lists_every_unsupported_operator(tmp_path):
    onnx.save(model(ROW, step("Sign"), step("Relu"), step("Round"), step("Floor")), tmp_path / "m")
    with pytest.raises(InputError, match="not supported: Floor, Round, Sign"):
        load_onnx(tmp_path / "m")


@pytest.mark.parametrize(
    "huge",
    [
        model([1, 10**6, 10**6], step("Relu")),
        model(ROW, step("ConstantOfShape", ints(10**6, 10**6)), step("Add", "x", "_")),
        model(ROW, step("Expand", "x", ints(10**12, 1))),
        model(ROW, step("Pad", "x", ints(0, 0, 0, 10**12))),
        model(IMAGE, step("Conv", "x", weights(1, 2, 1, 1), pads=[10**6] * 4)),
    ],
)
def test_a_small_file_cannot_ask_for_huge_tensors(tmp_path, huge):
    onnx.save(huge, tmp_path / "huge.onnx")
    with pytest.raises(InputError, match="size limit"):
        load_onnx(tmp_path / "huge.onnx")


def test_a_small_file_cannot_ask_for_many_large_tensors(monkeypatch):
    monkeypatch.setattr("dllogic.formats.onnx.builder.MAX_NETWORK_ELEMENTS", 1000)
    with pytest.raises(ValueError, match="size limit"):
        translate(model([1, 100], *[step("Relu")] * 11))


def test_every_truncation_is_refused(tmp_path):
    whole = normalised_network().SerializeToString()
    for length in range(0, len(whole), 3):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.onnx"):
            load_onnx(tmp_path / "cut.onnx")


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_refused_or_runs(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(model(*rng.choice(CASES)).SerializeToString())
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        (tmp_path / "m.onnx").write_bytes(damaged)
        try:
            network = load_onnx(tmp_path / "m.onnx")
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
        else:
            outputs = network.outputs(*(torch.rand(2, *shape) for shape in network.input_shapes))
            assert tuple(y.shape[1:] for y in outputs) == network.output_shapes
    assert 0 < refused < 300

import numpy as np
import onnxruntime
import torch

from dllogic.formats.onnx import load_onnx

onnxruntime.set_default_logger_severity(3)


def test_every_public_network_matches_onnxruntime_and_learns(public_data):
    paths = sorted(public_data.rglob("*.onnx", recurse_symlinks=True))
    assert paths
    for path in paths:
        network, session = load_onnx(path), onnxruntime.InferenceSession(path)
        (port,) = session.get_inputs()
        shape = [size if isinstance(size, int) else 1 for size in port.shape]
        for batch in (1, 7):
            x = torch.rand(batch, *network.input_shapes[0], generator=torch.manual_seed(batch))
            rows = [session.run(None, {port.name: row.numpy().reshape(shape)})[0] for row in x]
            expected = np.reshape(rows, (batch, *network.output_shapes[0]))
            np.testing.assert_allclose(network(x).detach(), expected, 1e-4, 1e-4, err_msg=str(path))
        network(x).sum().backward()
        assert all(weight.grad is not None for weight in network.parameters()), path
        assert all("weight" not in name.lower() for name, _ in network.named_buffers()), path

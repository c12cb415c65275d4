"""Proofs allow for kernels that torch may run in less than float32."""

import pytest
import torch

from dllogic import verify
from tests.small import claim_of, linear


@pytest.mark.parametrize(
    ("setting", "room", "verdict"),
    [
        ("highest", 1e-4, "proved"),
        ("medium", 1e-4, "unknown"),
        ("medium", 2.0**-8, "unknown"),  # which a factor of 1 + 2^-8 loses as a bfloat16
        ("medium", 0.05, "proved"),
    ],
)
def test_a_proof_needs_room_for_the_precision_of_matrix_products(setting, room, verdict):
    claim = claim_of(f"forall x . 0 <= x <= 1 => f x ! 0 <= {1 + room:.8f}")
    torch.set_float32_matmul_precision(setting)
    try:
        assert verify(claim.bind(f=linear([[1.0]])), timeout=1).verdicts == [verdict]
    finally:
        torch.set_float32_matmul_precision("highest")

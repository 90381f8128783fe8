"""Exports a JAX function, and calls it from a C++ program that needs no Python."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp

import ferrule


def predict(params: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    return jnp.tanh(x @ params["kernel"] + params["bias"])


params = {"kernel": jnp.array([[0.5, -1.0], [0.25, 0.0], [0.0, 2.0]]), "bias": jnp.array([0.1, 0.2])}
x = jnp.array([1.0, 2.0, 0.5])
ferrule.export(predict, params, "net", input_signatures=[x], weights="embedded")

Path("main.cpp").write_text("""
#include <array>
#include <iostream>

#include "net.hpp"

int main() {
  net::Model model;
  const std::array<float, 3> x{1, 2, 0.5};
  std::array<float, 2> y{};
  model(x, y);
  std::cout << y[0] << ' ' << y[1] << '\\n';
}
""")
subprocess.run(["c++", "-std=c++17", "main.cpp", "-Inet", "net/libnet.a", "-o", "main"], check=True)
printed = subprocess.check_output(["./main"], text=True)
print("C++ gives", printed, end="")
assert jnp.allclose(jnp.array([float(word) for word in printed.split()]), predict(params, x))

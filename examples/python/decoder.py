"""A decoder whose cache of keys and values is state: each call takes one token, and updates it in place."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ferrule

WORDS, WIDTH, LAYERS, LONGEST = 50, 16, 2, 24
Arrays = dict[str, Any]


def attend(query: jax.Array, keys: jax.Array, values: jax.Array, is_seen: jax.Array) -> jax.Array:
    return jax.nn.softmax(query @ keys.T / WIDTH**0.5, where=is_seen) @ values


def step(params: Arrays, cache: Arrays, token: jax.Array) -> tuple[jax.Array, Arrays]:
    """Gives the next token's logits and the next cache. It has room for LONGEST tokens."""
    keys, values, length = cache["keys"], cache["values"], cache["length"]
    x = params["words"][token] + params["places"][length]
    for layer in range(LAYERS):
        query, key, value = x @ params["attention"][layer]
        keys, values = keys.at[layer, length].set(key), values.at[layer, length].set(value)
        x += attend(query, keys[layer], values[layer], jnp.arange(LONGEST) <= length)
        x += jnp.tanh(x @ params["dense"][layer])
    return x @ params["head"], {"keys": keys, "values": values, "length": length + 1}


def all_at_once(params: Arrays, tokens: jax.Array) -> Any:
    """The same network as it is trained: on a whole text, with no cache."""
    x = params["words"][tokens] + params["places"][: len(tokens)]
    for layer in range(LAYERS):
        queries, keys, values = x @ params["attention"][layer]
        x += attend(queries, keys, values, jnp.tri(len(tokens), dtype=bool))
        x += jnp.tanh(x @ params["dense"][layer])
    return x @ params["head"]


shapes = {
    "words": (WORDS, WIDTH),
    "places": (LONGEST, WIDTH),
    "attention": (LAYERS, 3, WIDTH, WIDTH),
    "dense": (LAYERS, WIDTH, WIDTH),
    "head": (WIDTH, WORDS),
}
random = np.random.default_rng(0)
params = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
rows = np.zeros((LAYERS, LONGEST, WIDTH), np.float32)

# The argument `cache` and the second result leave the signature, and become one state that starts as zeros.
# A call returns what is left of the tuple.
decode = ferrule.compile(
    lambda cache, token: step(jax.tree.map(jnp.asarray, params), cache, token),
    {"keys": rows, "values": rows, "length": 0},
    0,
    state="cache=result.1",
)


def complete(prompt: list[int]) -> tuple[list[int], Any]:
    decode.reset_state()
    tokens, logits = list(prompt), [decode(token)[0] for token in prompt]
    while decode.state["cache.length"] < LONGEST:
        tokens.append(int(logits[-1].argmax()))
        logits.append(decode(tokens[-1])[0])
    return tokens, np.stack(logits)


for prompt in ([3, 14, 15], [27]):
    tokens, logits = complete(prompt)
    print(tokens)
    np.testing.assert_allclose(logits, jax.jit(all_at_once)(params, np.array(tokens)), 1e-3, 1e-4)

from hypothesis import strategies as st


def made_of(*pieces, size=14):
    """Text put together from the pieces that a parser cares about, and a little of anything."""
    return st.lists(st.one_of(*[st.sampled_from(pieces)] * 6, st.text(max_size=2)), max_size=size).map("".join)


def nested(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=8
    )


json_values = nested(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=6),
    st.text(max_size=4),
)
yaml_like = made_of(*"a1{}[],?|>'\"\t\n", ": ", "- ", "  ", "&a ", "*a", "<<", "!", "---\n", "#", "${{", "\\u", ".inf")


@st.composite
def mutated(draw, document, values):
    """A valid document with a few of its parts replaced or removed."""

    def change(node):
        if not isinstance(node, dict | list) or not node or draw(st.integers(0, 7)) == 0:
            return draw(values)
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        copy = node.copy()
        if draw(st.integers(0, 9)) == 0:
            del copy[key]
        else:
            copy[key] = change(node[key])
        return copy

    for _ in range(draw(st.integers(1, 3))):
        document = change(document)
    return document

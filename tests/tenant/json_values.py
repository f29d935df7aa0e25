"""Any JSON value, for fuzzing."""

from hypothesis import strategies as st

_TEXT = st.text(st.characters() | st.just("\ud800"), max_size=8)

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=6,
)

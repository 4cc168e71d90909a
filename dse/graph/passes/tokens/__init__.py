"""Put attention and norms in the form that the RTL core runs.

Tokens become pixels, features channels, and heads groups of channels. The new graph has the same
inputs and outputs, and computes the same values.
"""

from dse.graph.passes.tokens.rewriter import tokens_as_pixels

__all__ = ["tokens_as_pixels"]

"""Graph passes. `jit` runs them in this order, and so does an eager operation that has a decomposition."""

from shadergrad.core.graph.rewriting import PASSES
from shadergrad.passes.early_casts import cast_early
from shadergrad.passes.fold_scales import fold_scales
from shadergrad.passes.fuse import fuse
from shadergrad.passes.heads import merge_projections, read_heads_in_place
from shadergrad.passes.inline import inline
from shadergrad.passes.layout import choose_layout
from shadergrad.passes.recognise import recognise
from shadergrad.passes.simplify import simplify
from shadergrad.passes.tied_tables import share_tied_tables

PASSES.extend([recognise, inline, cast_early, simplify, fold_scales, choose_layout, simplify])
PASSES.extend([share_tied_tables, merge_projections, read_heads_in_place, fuse])

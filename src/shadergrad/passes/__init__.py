"""Graph passes. `jit` runs them in this order, and so does an eager operation that has a decomposition."""

from shadergrad.core.graph.rewriting import PASSES
from shadergrad.passes.attention_gradients import split_attention_gradients
from shadergrad.passes.early_casts import cast_early
from shadergrad.passes.fold_scales import fold_scales
from shadergrad.passes.fuse import fuse
from shadergrad.passes.heads import merge_projections, read_heads_in_place
from shadergrad.passes.inline import inline
from shadergrad.passes.layout import choose_layout
from shadergrad.passes.projections import join_projections, pair_projections
from shadergrad.passes.recognise import recognise
from shadergrad.passes.residual_norms import join_residual_norms
from shadergrad.passes.siblings import note_siblings
from shadergrad.passes.simplify import simplify
from shadergrad.passes.unused_outputs import drop_unused_outputs
from shadergrad.passes.weights import read_transposes_in_place, read_weights_in_place

PASSES.extend([recognise, split_attention_gradients, inline, drop_unused_outputs, cast_early, simplify])
PASSES.extend([fold_scales, choose_layout, simplify])
PASSES.extend([merge_projections, read_weights_in_place, join_projections, read_heads_in_place])
PASSES.extend([read_transposes_in_place, join_residual_norms, fuse, pair_projections, note_siblings])

// A block's results: one texel in each plane in the fragment stage, and neighbouring quads in the compute stage.
fn plane_quad(block_index: i32, plane: i32) -> ${T4} {
    #if FRAGMENT
    #for plane in range(1, BLOCK)
    if (plane == ${plane}) { return plane${plane}_quad(block_index); }
    #end
    return plane0_quad(block_index);
    #else
    return plane0_quad(plane * u.blocks + block_index);
    #end
}

    // Stores `sum0`, `sum1`, ... at the outputs of pixel_run.wgsl.
    own_column = own_quad;
    #for p in range(PIXELS)
    if (first_x + ${p} < u.out_x) {
        let at = (row * u.out_x + first_x + ${p}) * u.quads + own_quad;
        store_quad(at, finish_quad(at, sum${p}));
    }
    #end

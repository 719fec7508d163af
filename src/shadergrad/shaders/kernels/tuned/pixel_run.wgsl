    // Where invocation `n` works: one quad of channels, at PIXELS neighbouring outputs in a row.
    let own_quad = modulo(n, u.quads);
    let run = quotient(n, u.quads);
    let row = quotient(run, u.runs);
    let image = quotient(row, u.out_y);
    let first_x = (run - row * u.runs) * ${PIXELS};
    let left = first_x * ${STRIDE} - u.pad_x;
    let top = (row - image * u.out_y) * u.stride_y - u.pad_y;

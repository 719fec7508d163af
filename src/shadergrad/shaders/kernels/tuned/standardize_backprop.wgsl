    // With y the standardised row, the gradient is (g - mean(g) - y * mean(g * y)) / sqrt(variance + epsilon).
    var means: vec2f = vec2f(0.0);
    #for k in range(KEPT)
    var g${k}: f32 = 0.0;
    if (first + ${k} * u.team < stop) { g${k} = g_at(first + ${k} * u.team); }
    #end
    #for k in range(KEPT)
    let y${k}: f32 = as_rounded(kept${k} - adjustment.x) * adjustment.y;
    if (first + ${k} * u.team < stop) { means += vec2f(g${k}, g${k} * y${k}); }
    #end
    for (var i = rest; i < stop; i += u.team) {
        means += vec2f(1.0, as_rounded(deviation(x_at(i), rough.x, scale) - adjustment.x) * adjustment.y) * g_at(i);
    }
    means = team_sums(means, thread);
    means = vec2f(divide_f(means.x, f32(u.length)), means.y * share);
    // Unscaled, because beside huge values the scaled epsilon underflows.
    let steepness: f32 = 1.0 / hypot_f(sqrt(variance_of(sums, adjustment.x)) / scale, sqrt(epsilon()));
    // Outside the branches, the epilogue's loads are all under way together.
    #for k in range(KEPT)
    let result${k}: ${OUT} = finish(max(min(first + ${k} * u.team, stop - 1), 0), (g${k} - means.x - y${k} * means.y) * steepness);
    #end
    #for k in range(KEPT)
    if (first + ${k} * u.team < stop) { store(first + ${k} * u.team, result${k}); }
    #end
    for (var i = rest; i < stop; i += u.team) {
        let y: f32 = as_rounded(deviation(x_at(i), rough.x, scale) - adjustment.x) * adjustment.y;
        store(i, finish(i, (g_at(i) - means.x - y * means.y) * steepness));
    }

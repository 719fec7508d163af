// 0 if float32 settles that pivot j is one, 1 if rounding may have made it, and 2 if it is of no use.
// The shares of its matrix's pivots start at `shares_at(shares)`.
fn doubt_of(j: i32, shares: i32) -> i32 {
    let pivot: f32 = ${"at(j, u.rows) * at(j, u.rows)" if OF == "cholesky" else "at(j, j)"};
    if (!is_finite(pivot) || size_bits(pivot) < 0x08800000u) { return 2; }  // below 2^-110 its terms may have vanished
    // A term that was taken from it is only as sure as the earlier pivot that divided it.
    let own_share: f32 = shares_at(shares + j);
    var unsure = 0.0;
    for (var first = 0; first < j; first += 8) {
        #for n in range(8)
        let k${n} = min(first + ${n}, j - 1);
        let above${n}: f32 = abs(at(k${n}, j));
        let share${n}: f32 = shares_at(shares + k${n});
        #if OF == "cholesky"
        unsure = max(unsure, above${n} * above${n} / share${n});
        #else
        // A small multiplier may be what was left of numbers as large as its row's.
        let cancelled${n}: f32 = min(1.0 / share${n}, abs(pivot / at(k${n}, k${n})) / own_share);
        unsure = max(unsure, above${n} * max(abs(at(j, k${n})) / share${n}, cancelled${n}));
        #end
        #end
    }
    let noise: f32 = ${2.0**-19} * sqrt(f32(u.rows));  // a pivot that is left this small may be rounding alone
    return i32(own_share <= noise || abs(pivot) <= noise * unsure);
}

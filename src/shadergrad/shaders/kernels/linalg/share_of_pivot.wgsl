// A pivot of an LU as a share of the numbers that it was computed from: what was taken from it, and the sizes of its
// column and its row. The lesser of those two allows for bad scaling.
fn share_of(j: i32) -> f32 {
    let pivot: f32 = abs(at(j, j));
    var sizes = vec3f(pivot);
    for (var first = 0; first < j; first += 8) {
        #for n in range(8)
        let k${n} = min(first + ${n}, j - 1);
        let factor${n}: f32 = at(j, k${n});
        let above${n}: f32 = at(k${n}, j);
        sizes = max(sizes, abs(vec3f(factor${n} * above${n}, above${n}, factor${n} * at(k${n}, k${n}))));
        #end
    }
    return over_pivot(pivot, max(sizes.x, min(sizes.y, sizes.z)));
}

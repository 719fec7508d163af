// A box of elements in x. Along an axis with a place, it starts where `starts` says at that place.
#for axis, place in enumerate(PLACES)
#if place is None
fn first${axis}() -> i32 { return u.start${axis}; }
#else
fn first${axis}() -> i32 { return min(position_${INDEX}(starts_at(${place}), u.length${axis}), u.latest${axis}) * u.scale${axis}; }
#end
#end

// Where element n of the box lies in x.
fn destination(n: i32) -> i32 {
    var rest = n;
    var index = 0;
    var stride = 1;
    #for axis in reversed(range(len(PLACES)))
    index += (first${axis}() + modulo(rest, u.inside${axis}) * u.step${axis}) * stride;
    stride *= u.size${axis};
    rest = quotient(rest, u.inside${axis});
    #end
    return index;
}

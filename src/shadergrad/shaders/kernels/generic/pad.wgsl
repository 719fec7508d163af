fn value(i: i32) -> ${T} {
    var rest = i;
    var index = 0;
    var stride = 1;
    #for axis in reversed(range(RANK))
    {
        let shifted = modulo(rest, u.size${axis}) - u.start${axis};
        let position = quotient(shifted, u.step${axis});
        if (shifted < 0 || position >= u.inside${axis} || position * u.step${axis} != shifted) {
            return ${constant_value("fill", RESULT)};
        }
        index += position * stride;
        stride *= u.inside${axis};
        rest = quotient(rest, u.size${axis});
    }
    #end
    return x_at(index);
}

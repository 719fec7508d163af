// Invocation n loops along one axis, for ${COPIES} outputs. Parts interleave, so that neighbours read neighbours.
fn combined(a: ${T}, b: ${T}) -> ${T} { return ${scalar_call(COMBINE, RESULT, "a", "b")}; }

fn ${"block(n: i32)" if UNIT == "block" else "value(n: i32) -> " + T} {
    var rest = n;
    var first_output = 0;
    #for axis in reversed(OTHER_AXES)
    let block${axis} = modulo(rest, u.blocks${axis});
    rest = quotient(rest, u.blocks${axis});
    #if axis == COPIED
    let first_copy = block${axis} * ${COPIES};
    first_output += first_copy * u.output_stride${axis};
    #for copy in range(COPIES)
    let s${axis}_c${copy} = min(first_copy + ${copy}, u.copied_size - 1);
    #end
    #else
    let s${axis} = block${axis};
    first_output += s${axis} * u.output_stride${axis};
    #end
    #end
${BEFORE}

    #for copy in range(COPIES)
    var total${copy}: ${T} = ${constant_value("neutral", RESULT)};
    #end
    // Sums of sums bound the rounding error.
    for (var first = rest; first < u.turns; first += ${RUN} * u.parts) {
        #for copy in range(COPIES)
        var run${copy}: ${T} = ${constant_value("neutral", RESULT)};
        #end
        let stop = min(first + ${RUN} * u.parts, u.turns);
        for (var turn = first; turn < stop; turn += u.parts) {
${INSIDE}
        }
        #for copy in range(COPIES)
        total${copy} = combined(total${copy}, run${copy});
        #end
    }

    #if UNIT == "block"
    first_output += rest * u.part_stride;
    store(first_output, finish(first_output, total0));
    #for copy in range(1, COPIES)
    if (first_copy + ${copy} < u.copied_size) {
        let i = first_output + ${copy} * u.output_stride${COPIED};
        store(i, finish(i, total${copy}));
    }
    #end
    #else
    return total0;
    #end
}

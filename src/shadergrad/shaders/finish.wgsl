#if SETS_COLUMN
var<private> own_column: i32;
#end
#if FINISH
fn formula(${', '.join('x%d: %s' % (k, scalar_type(dtype)) for k, dtype in enumerate(FORMULA_INPUTS))}) -> ${OUT} {
    #for position, (type_name, expression) in enumerate(STEPS)
    let t${position}: ${type_name} = ${expression};
    #end
    return t${len(STEPS) - 1};
}

#for k, (dtype, operand) in enumerate(OPERANDS)
#if operand.by_column
fn operand${k}_lanes(q: i32) -> ${quad_type(dtype)} { return operand${k}_quad(own_column); }
#else
fn operand${k}_index(i: i32) -> i32 {
    #if operand.runs is None
    return i;
    #else
    var index = 0;
    #for r in range(operand.runs)
    #if r == 0 and operand.is_innermost
    index += modulo(i, u.operand${k}_size0);
    #else
    index += modulo(quotient(i, u.operand${k}_period${r}), u.operand${k}_size${r}) * u.operand${k}_stride${r};
    #end
    #end
    return index;
    #end
}

#if USES_QUADS and has_quads(dtype)
fn operand${k}_lanes(q: i32) -> ${quad_type(dtype)} {
    #if operand.runs is None
    return operand${k}_quad(q);
    #elif operand.runs == 0
    return ${quad_type(dtype)}(operand${k}_at(0));
    #else
    if (u.operand${k}_aligned != 0) {
        #if operand.is_innermost
        return operand${k}_quad(operand${k}_index(4 * q) >> 2u);
        #else
        return ${quad_type(dtype)}(operand${k}_at(operand${k}_index(4 * q)));
        #end
    }
    return ${quad_type(dtype)}(${', '.join('operand%d_at(operand%d_index(4 * q + %d))' % (k, k, lane) for lane in range(4))});
    #end
}
#end
#end
#end

#if USES_QUADS
fn finish_quad(q: i32${', head: ' + T4 if HEAD else ''}) -> ${OUT4} {
    #for k, (dtype, operand) in enumerate(OPERANDS)
    #if has_quads(dtype)
    let lanes${k}: ${quad_type(dtype)} = operand${k}_lanes(q);
    #end
    #end
    #for lane in range(4)
    #for k, (dtype, operand) in enumerate(OPERANDS)
    #if has_quads(dtype)
    let x${k}_${lane}: ${scalar_type(dtype)} = lanes${k}[${lane}];
    #else
    let x${k}_${lane}: ${scalar_type(dtype)} = operand${k}_at(operand${k}_index(4 * q + ${lane}));
    #end
    #end
    let y${lane}: ${OUT} = formula(${', '.join(['head[%d]' % lane] * bool(HEAD) + ['x%d_%d' % (k, lane) for k in range(len(OPERANDS))])});
    #end
    return ${OUT4}(y0, y1, y2, y3);
}
#else
fn finish(i: i32${', head: ' + T if HEAD else ''}) -> ${OUT} {
    return formula(${', '.join(['head'] * bool(HEAD) + ['operand%d_at(operand%d_index(i))' % (k, k) for k in range(len(OPERANDS))])});
}
#end

#elif USES_QUADS
fn finish_quad(q: i32, head: ${T4}) -> ${OUT4} { return head; }
#else
fn finish(i: i32, head: ${T}) -> ${OUT} { return head; }
#end

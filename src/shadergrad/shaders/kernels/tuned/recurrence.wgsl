// A workgroup takes ITEMS sequences of one side through their steps. In a step, a job multiplies a SPAN of the state by
// a quad of the weights' columns. Then each thread adds the jobs' sums for its hidden units, and keeps their state.
const SIZE = ${PLAN.size};
const ITEMS = ${PLAN.items};
const COLUMNS = ${PLAN.columns};
const JOBS = COLUMNS * ${PLAN.slices};
const SPAN = ${PLAN.span};
const DEPTH = SPAN * ${PLAN.slices};
var<workgroup> factors: array<f32, ITEMS * DEPTH>;
var<workgroup> sums: array<f32, 4 * ITEMS * JOBS>;

fn work(group: i32, thread: i32) {
    let side = quotient(group, u.tiles);
    let first_item = modulo(group, u.tiles) * ITEMS;
    for (var n = thread; n < ITEMS * DEPTH; n += ${THREADS}) { factors[n] = 0.0; }
    workgroupBarrier();
    #for t in PLAN.turns
    // Spare threads and items repeat the last, and store nothing.
    let own${t} = min(quotient(thread + ${t}, SIZE), ITEMS - 1);
    let unit${t} = modulo(thread + ${t}, SIZE);
    let item${t} = min(first_item + own${t}, u.batch - 1);
    let is_live${t} = thread + ${t} < ITEMS * SIZE && first_item + own${t} < u.batch;
    #for p in range(CELL.state)
    var state${t}_${p}: f32 = start_at(((side * u.batch + item${t}) * ${CELL.state} + ${p}) * SIZE + unit${t});
    #end
    #end

    for (var step = 0; step < u.steps; step++) {
        #for t in PLAN.turns
        #for p in range(CELL.factors)
        if (is_live${t}) { factors[own${t} * DEPTH + ${p} * SIZE + unit${t}] = state${t}_${p}; }
        #end
        #for p in range(CELL.inputs)
        let x${t}_${p}: f32 = x_at((((side * u.all_steps + u.first_step + step) * u.batch + item${t}) * ${CELL.inputs} + ${p}) * SIZE + unit${t});
        #end
        #end
        workgroupBarrier();
        for (var job = thread; job < JOBS; job += ${THREADS}) {
            let first_row = quotient(job, COLUMNS) * SPAN;
            #for i in range(PLAN.items)
            var sum${i}: vec4f = vec4f(0.0);
            #end
            for (var row = first_row; row < first_row + SPAN; row += ${PLAN.unrolled}) {
                #for r in range(PLAN.unrolled)
                let weights${r}: vec4f = weights_quad((side * DEPTH + row + ${r}) * COLUMNS + modulo(job, COLUMNS));
                #end
                #for i in range(PLAN.items)
                #for r in range(PLAN.unrolled)
                sum${i} += factors[${i} * DEPTH + row + ${r}] * weights${r};
                #end
                #end
            }
            #for i in range(PLAN.items)
            #for n in range(4)
            sums[4 * (${i} * JOBS + job) + ${n}] = sum${i}[${n}];
            #end
            #end
        }
        workgroupBarrier();
        #for t in PLAN.turns
        if (is_live${t}) {
            #for p in range(CELL.products)
            var product${p}: f32 = 0.0;
            #end
            for (var at = 4 * own${t} * JOBS + unit${t}; at < 4 * (own${t} + 1) * JOBS; at += 4 * COLUMNS) {
                #for p in range(CELL.products)
                product${p} += sums[at + ${p} * SIZE];
                #end
            }
            // The cells of primitives/recurrence.py.
            #if CELL.name == "lstm"
            state${t}_1 = sigmoid_f(x${t}_1 + product1) * state${t}_1 + sigmoid_f(x${t}_0 + product0) * tanh_f(x${t}_2 + product2);
            state${t}_0 = sigmoid_f(x${t}_3 + product3) * tanh_f(state${t}_1);
            #elif CELL.name == "gru"
            let keep: f32 = sigmoid_f(x${t}_1 + product1);
            state${t}_0 = (1.0 - keep) * tanh_f(x${t}_3 + sigmoid_f(x${t}_0 + product0) * (product2 + x${t}_2)) + keep * state${t}_0;
            #elif CELL.name == "lstm_backward"
            let h: f32 = x${t}_6 + product0;
            let c: f32 = x${t}_7 + state${t}_4 + h * x${t}_5;
            #for p, gradient in enumerate("ccchc")
            state${t}_${p} = ${gradient} * x${t}_${p};
            #end
            #else
            let h: f32 = x${t}_5 + product0 + state${t}_4;
            #for p in range(5)
            state${t}_${p} = h * x${t}_${p};
            #end
            #end
            #for p in range(CELL.state)
            store((((side * u.steps + step) * u.batch + item${t}) * ${CELL.state} + ${p}) * SIZE + unit${t}, state${t}_${p});
            #end
        }
        #end
    }
}

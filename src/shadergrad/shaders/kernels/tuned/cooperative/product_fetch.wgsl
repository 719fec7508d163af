        #for row in TILE.a_rows
        #if FETCH == "quad_pair"
        next_a${row} = a_load(line${row}, k + 8 * a_step, stop);
        #else
        next_a${row} = vec4u(a_load(line${row}, k + 8 * a_step, stop), a_load(line${row}, k + 8 * a_step + 4, stop));
        #end
        #end
        #for row in TILE.b_rows
        #if BY_COLUMNS
        next_b${row} = ${"bc"[row // TILE.columns]}_fetch(first_column + b_own_column + ${row % TILE.columns}, k + 8 * b_step, stop);
        #else
        next_b${row} = vec4u(0u);
        if (k + b_step + ${row} < stop) { next_b${row} = b_terms(k + b_step + ${row}, first_column + 8 * b_column_octet); }
        #end
        #end

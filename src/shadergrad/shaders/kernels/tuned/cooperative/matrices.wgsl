const M = ${SHAPE.m};
const N = ${SHAPE.n};
const K = ${SHAPE.k};
alias Left = left_matrix<${"f16" if SHAPE.operands == "float16" else "bf16"}, M, K>;
alias Right = right_matrix<${"f16" if SHAPE.operands == "float16" else "bf16"}, K, N>;
alias Sum = sum_matrix<f32, M, N>;

data { int N; int K; int C; matrix[N, K] X; array[N] int y; }
transformed data { vector[C] none = rep_vector(0, C); }
parameters { matrix[K, C] beta; }
model {
  to_vector(beta) ~ std_normal();
  y ~ categorical_logit_glm(X, none, beta);
}

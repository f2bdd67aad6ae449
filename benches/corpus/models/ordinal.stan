data { int N; int K; int C; matrix[N, K] X; array[N] int y; }
parameters { vector[K] beta; ordered[C] cuts; }
model {
  beta ~ normal(0, 2); cuts ~ normal(0, 3);
  y ~ ordered_logistic(X * beta, cuts);
}

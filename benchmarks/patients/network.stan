// The model of formulation.py. Rows come arm by arm and, for survival, an arm's events before its censored times.
// Every vector stays a struct of arrays under --O1, which `stanc --O1 --debug-mem-patterns` shows.
data {
  int<lower=1, upper=5> family;  // probit, logit, Poisson, M-spline, Weibull
  int D, R, K, A, N, Q, B;  // parameters, scales, covariates and one, arms, rows, points, basis functions
  vector[D] shift;
  matrix[D, D] factor;
  real centring, scale_sd, typical_scale, pull;
  vector[D - R] prior_sd;
  matrix[D - R, D] scaled_by;
  array[A] matrix[K, D - R] coefficients;
  array[A] int study, averaged, first, last, events;
  vector[A] size;
  array[A] matrix[Q, K] points;
  matrix[N, K] X;
  array[N] int y;
  vector[N] log_time;
  matrix[N, B] basis, integrated;
  array[A] vector[B] constant_hazard;
  array[A] matrix[B, D - R] walk;
}
transformed data {
  matrix[N, K] signed_X = diag_pre_multiply((1 - 2 * to_vector(y)) / sqrt2(), X);
  matrix[N, 1] time_column = to_matrix(log_time);
  vector[Q] ones = ones_vector(Q);
}
parameters {
  vector[D] z;
}
model {
  vector[D] p = shift + factor * z;
  vector[D - R] spread = scaled_by * p;
  vector[D - R] linear = head(p, D - R) .* exp((1 - centring) * spread);
  target += -0.5 * dot_self(head(p, D - R) .* exp(-centring * spread) ./ prior_sd) - centring * sum(spread);
  if (R > 0) {
    vector[R] log_scale = tail(p, R);
    target += sum(log_scale) - 0.5 * dot_self(exp(log_scale) / scale_sd);
    target += -0.5 * pull * dot_self(log_scale - log(typical_scale));
  }

  for (a in 1:A) {
    int i = first[a], j = last[a], e = events[a];
    int n = j - i + 1;
    vector[K] b = coefficients[a] * linear;
    if (family >= 4) {
      vector[n] H;
      if (family == 4) {
        vector[B] odds = exp(constant_hazard[a] + walk[a] * linear);
        vector[B] weights = odds / sum(odds);
        H = integrated[i:j] * weights;
        target += sum(log(basis[i:(i + e - 1)] * weights));
      } else {
        vector[1] shape = exp(segment(p, D - R + study[a], 1));
        vector[n] log_H = time_column[i:j] * shape;
        H = exp(log_H);
        target += e * sum(log(shape)) + sum(head(log_H, e));
      }
      if (K == 1) {
        target += e * sum(b) - sum(H) * exp(sum(b));
      } else if (averaged[a]) {
        vector[Q] ratio = exp(points[a] * b);
        row_vector[Q] negative = -ratio';
        target += sum(log(exp(head(H, e) * negative) * ratio)) + sum(log(exp(tail(H, n - e) * negative) * ones));
      } else {
        vector[n] eta = X[i:j] * b;
        target += sum(head(eta, e)) - dot_product(H, exp(eta));
      }
    } else if (averaged[a] && family == 3) {
      real rate = sum(exp(points[a] * b)) / Q;
      target += e * log(rate) - size[a] * rate;
    } else if (averaged[a]) {
      vector[Q] risk;
      if (family == 1) {
        risk = 0.5 * erfc(points[a] * (b / -sqrt2()));
      } else {
        risk = inv_logit(points[a] * b);
      }
      real total = sum(risk);
      real chance = dot_self(risk) / total;
      real trials = size[a] * total / Q / chance;
      target += lchoose(trials, e) + e * log(chance) + (trials - e) * log1m(chance);
    } else if (family == 1) {
      target += sum(log(erfc(signed_X[i:j] * b)));
    } else if (family == 2) {
      y[i:j] ~ bernoulli_logit_glm(X[i:j], 0, b);
    } else {
      y[i:j] ~ poisson_log_glm(X[i:j], log_time[i:j], b);
    }
  }
}

# Rscript glmnet.R FILE ROWS FEATURES TARGETS prints cv.glmnet's seconds, and its mean test R².
# The file holds doubles, row by row: the features, then the targets. The first ROWS train.
suppressMessages(library(glmnet))
request <- commandArgs(trailingOnly = TRUE)
size <- as.integer(request[-1])
values <- readBin(request[1], "double", file.size(request[1]) / 8)
table <- matrix(values, ncol = size[2] + size[3], byrow = TRUE)
train <- seq_len(size[1])
X <- table[, seq_len(size[2])]
y <- table[, -seq_len(size[2])]

tuned <- function(X, y) cv.glmnet(X, y, family = "mgaussian", nfolds = 5)
set.seed(0)
warm_up <- tuned(X[1:50, 1:5], y[1:50, ])
seconds <- system.time(fit <- tuned(X[train, ], y[train, ]))[["elapsed"]]
error <- colSums((y[-train, ] - predict(fit, X[-train, ], s = "lambda.min")[, , 1])^2)
cat(seconds, mean(1 - error / colSums(scale(y[-train, ], scale = FALSE)^2)))

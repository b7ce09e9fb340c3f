# Prints the seconds and peak gigabytes of Wrench's default, W2: Rscript published_speed.R FOLDER
suppressPackageStartupMessages(library(Wrench))
setwd(commandArgs(trailingOnly = TRUE)[1])
counts <- t(as.matrix(Matrix::readMM("counts.mtx")))
groups <- readLines("groups.txt")
invisible(gc(reset = TRUE))
seconds <- system.time(result <- suppressWarnings(wrench(counts, groups)))[["elapsed"]]
memory <- gc()
writeLines(format(result$ccf, digits = 15), "factors.txt")
cat("\n", seconds, sum(memory[, ncol(memory)]) * 2^20 / 1e9)

# Runs the code in N.code on the rows in N.rows, and writes its answers to N.out.
# The arguments are the target, then for each job the suffix of its function names.

read_rows <- function(file) {
  con <- file(file, "rb")
  on.exit(close(con))
  int <- function() readBin(con, "integer", endian = "big")
  text <- function(...) rawToChar(readBin(con, "raw", int()))  # unmarked, as read.csv gives it
  n <- int()
  columns <- list()
  column_names <- character()
  for (j in seq_len(int())) {
    column_names[j] <- text()
    kind <- text()
    is_null <- readBin(con, "raw", n) == 1
    levels <- if (kind %in% c("category", "date", "timestamp")) vapply(seq_len(int()), text, "")
    values <- readBin(con, "double", n, endian = "big")
    if (length(levels)) values <- levels[values + 1]
    values[is_null] <- NA
    values <- switch(kind,
      category = as.character(values),
      boolean = values == 1,
      date = as.Date(as.character(values), "%Y-%m-%d"),
      timestamp = as.POSIXct(as.character(values), "UTC", "%Y-%m-%dT%H:%M:%S"),
      values
    )
    columns[[j]] <- values
  }
  structure(columns, names = column_names, class = "data.frame", row.names = seq_len(n))
}

with_factors <- function(df) {
  for (j in which(vapply(df, inherits, TRUE, c("Date", "POSIXt")))) {  # dates are also tried as text
    df[[j]] <- sub("^0*([0-9]{4})", "\\1", ifelse(is.na(df[[j]]), NA, paste0("000", format(df[[j]], "%Y-%m-%d %H:%M"))))
  }
  for (j in which(vapply(df, is.character, TRUE))) df[[j]] <- factor(df[[j]], levels = unique(df[[j]]))
  df
}

tokens <- function(values) {
  hex <- function(text) paste(charToRaw(text), collapse = "")
  distinct <- unique(values)
  spelled <- switch(typeof(values),
    character = paste0("S", vapply(distinct, hex, "")),
    double = paste0("D", sprintf("%a", distinct)),
    logical = paste0("B", as.integer(distinct)),
    paste0("L", distinct)
  )
  spelled[is.na(distinct)] <- "N"
  spelled[match(values, distinct)]
}

run_functions <- function(file, df, suffix) {
  code <- new.env()
  eval(parse(file, keep.source = FALSE), code)
  predict <- code[[paste0("predict_", suffix)]]
  stopifnot(length(predict(df[0, , drop = FALSE])) == 0)
  outputs <- as.list(code[[paste0("explain_", suffix)]](df))
  shares <- startsWith(names(outputs), "probability_")
  names(outputs)[shares] <- paste0("probability_", seq_len(sum(shares)))
  c(outputs, list("prediction/factors" = predict(with_factors(df))))
}

run_conditions <- function(file, df, suffix) {
  # As read.csv reads it, but without that function's look at the first lines, which takes the square of their length.
  cells <- function(...) scan(file, "", sep = ",", quote = '"', na.strings = character(), quiet = TRUE, ...)
  header <- cells(nlines = 1)
  conditions <- matrix(cells(skip = 1), nrow = length(header), dimnames = list(header))["condition", ]
  first_match <- function(X) {
    rule <- integer(nrow(X))
    for (i in seq_along(conditions)) {
      holds <- eval(parse(text = conditions[i], keep.source = FALSE))
      stopifnot(!anyNA(holds), length(holds) == nrow(X))
      rule[rule == 0 & holds] <- i
    }
    rule
  }
  list(position = first_match(df), "position/factors" = first_match(with_factors(df)))
}

arguments <- commandArgs(trailingOnly = TRUE)
run <- if (arguments[1] == "r") run_functions else run_conditions
for (job in seq_along(arguments[-1]) - 1) {
  outputs <- run(paste0(job, ".code"), read_rows(paste0(job, ".rows")), arguments[job + 2])
  lines <- vapply(names(outputs), function(name) paste(c(name, tokens(outputs[[name]])), collapse = "\t"), "")
  writeLines(lines, paste0(job, ".out"))
}

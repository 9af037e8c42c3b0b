# Write a randomForest or RRF forest as the CSV node table that `rulec import` reads:
#
#   source("write_node_table.R")
#   write_node_table(forest, "forest.csv", data)
#
# `data` is the training data. It is needed if a formula had an ordered factor, whose levels the forest forgets.

write_node_table <- function(forest, path, data = NULL) {
  if (forest$type == "unsupervised") stop("an unsupervised forest predicts nothing")
  names <- rownames(forest$importance)
  levels <- forest$forest$xlevels
  kinds <- if (!is.null(data)) {
    vapply(as.data.frame(data)[intersect(names, colnames(data))], stats::.MFclass, "")
  } else {
    attr(forest$terms, "dataClasses")
  }
  for (name in intersect(names, names(kinds))) {
    if (kinds[[name]] == "character") {
      stop("R numbers the text in '", name, "' anew for each prediction; make it a factor, and fit the forest again")
    }
    if (kinds[[name]] == "other") stop("'", name, "' is not a number or a factor; convert it, and fit the forest again")
    if (kinds[[name]] == "ordered" && !is.character(levels[[name]])) {
      if (is.null(data)) stop("the forest does not keep the levels of '", name, "'; give the training data as `data`")
      levels[[name]] <- levels(data[[name]])
    }
  }
  fitted_as_ordered <- names(which(attr(forest$terms, "dataClasses") == "ordered"))
  for (name in intersect(names, fitted_as_ordered)) {
    if (!is.character(levels[[name]])) stop("`data` must hold '", name, "' as the ordered factor that it was")
  }

  tree <- function(k) randomForest::getTree(forest, k, labelVar = TRUE)
  nodes <- do.call(rbind, lapply(seq_len(forest$ntree), tree))
  variable <- match(as.character(nodes[["split var"]]), names)
  as_list <- function(items) paste0("[", paste(items, collapse = ","), "]")
  as_json <- function(texts) {
    if (is.character(texts)) as_list(paste0('"', gsub('(["\\\\])', "\\\\\\1", texts), '"')) else ""
  }
  nodes$levels <- vapply(levels, as_json, "")[variable]
  nodes$ordered <- (forest$forest$ncat == 1)[variable]
  # write.csv keeps 15 digits, and a double needs 17.
  digits <- function(numbers) sprintf("%.17g", numbers)
  numbers <- vapply(nodes, is.double, TRUE)
  nodes[numbers] <- lapply(nodes[numbers], digits)

  # What predict applies to the whole forest stands in the first row.
  first_row <- function(text) c(text, rep("", nrow(nodes) - 1))
  if (forest$type == "classification") {
    nodes$classes <- first_row(as_json(forest$classes))
    nodes$cutoff <- first_row(as_list(digits(forest$forest$cutoff)))
  } else if (!is.null(forest$coefs)) {
    nodes$intercept <- first_row(digits(forest$coefs[1]))
    nodes$slope <- first_row(digits(forest$coefs[2]))
  }
  write.csv(nodes, path, row.names = FALSE, fileEncoding = "UTF-8")
}

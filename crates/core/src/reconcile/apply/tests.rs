mod comparing;
mod preparing;

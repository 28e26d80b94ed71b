// The page's colours and type, for drawing on a canvas.

export function colour(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

export function font(size) {
  return `${size}px ${getComputedStyle(document.body).fontFamily}`;
}

// What the charts share. Plotly reads markup in its text, so no text of a user's is given to it.

const style = getComputedStyle(document.documentElement);

export const colour = (name) => style.getPropertyValue(`--${name}`).trim();

export function faded(name, opacity) {
  const channels = colour(name).match(/\w\w/g).map((hex) => parseInt(hex, 16));
  return `rgba(${channels}, ${opacity})`;
}

export const axis = (title, more) => ({
  title: { text: title, standoff: 8, font: { size: 11 } },
  gridcolor: colour("rule"),
  zeroline: false,
  ...more,
});

export const heading = (text, x, y, xanchor = "left") => ({
  text, x, y, xanchor,
  xref: "paper", yref: "paper", yanchor: "bottom", showarrow: false,
  font: { size: 12, color: colour("text") },
});

export const key = (name, symbol, text) =>
  `<span style="color:${colour(name)}">${symbol}</span> ${text}`;

export const baseLayout = () => ({
  paper_bgcolor: colour("card"),
  plot_bgcolor: colour("plot"),
  font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") },
  hoverlabel: {
    bgcolor: colour("card"), bordercolor: colour("faint"), font: { color: colour("text") },
  },
  showlegend: false,
});

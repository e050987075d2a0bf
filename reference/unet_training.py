"""Write nn/testdata/unet.safetensors: a small U-Net's weights, data and 20 losses in PyTorch.

Run from the repository root.
"""

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F


def stage(channels: int, out: int, norm: nn.Module) -> nn.Module:
    conv = nn.Conv2d(channels, out, 3, padding=1, bias=False)
    return nn.Sequential(conv, norm, nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top = stage(2, 4, nn.BatchNorm2d(4))
        self.middle = stage(4, 8, nn.GroupNorm(2, 8))
        self.bottom = stage(8, 16, nn.InstanceNorm2d(16, affine=True))
        self.up = nn.ConvTranspose2d(16, 8, 2, stride=2)
        self.middle_out = stage(16, 8, nn.GroupNorm(4, 8))
        self.top_out = stage(12, 4, nn.BatchNorm2d(4))
        self.head = nn.Conv2d(4, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        top = self.top(x)
        middle = self.middle(F.max_pool2d(top, 2))
        y = self.up(self.bottom(F.max_pool2d(middle, 2)))
        y = self.middle_out(torch.cat([middle, y], 1))
        y = F.interpolate(y, scale_factor=2, mode="bilinear")
        logits: Tensor = self.head(self.top_out(torch.cat([top, y], 1)))
        return logits


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, images = UNet(), torch.randn(2, 3, 2, 12, 16)
    masks = (F.avg_pool3d(images, (2, 3, 3), 1, (0, 1, 1)) > 0).float()
    tensors = {f"state/{k}": v.clone() for k, v in model.state_dict().items()}
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=3e-3), []
    for step in range(20):
        optimizer.zero_grad()
        logits = model(images[step % 2])
        loss = F.binary_cross_entropy_with_logits(logits, masks[step % 2])
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    tensors |= {"images": images, "masks": masks, "losses": torch.tensor(losses)}
    save_file(tensors, "nn/testdata/unet.safetensors")
